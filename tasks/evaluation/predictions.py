"""The predictions format: JSON Lines, one file a model. Raw responses are kept, so scoring needs no inference."""

from collections import Counter
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from slideseek.configs.base import explain
from slideseek.configs.errors import InputError
from slideseek.data_catalog.benchmark_entries import ItemKind
from slideseek.data_catalog.tables import encoding_of
from slideseek.tasks.files import write_atomically

FORMAT_VERSION = 1


class Prediction(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    format_version: int = Field(FORMAT_VERSION, le=FORMAT_VERSION)
    id: str
    benchmark: str = "predictions"
    kind: ItemKind = "choice"
    options: dict[str, str] = Field(default_factory=dict)
    answer: str
    response: str | None
    error: str | None = None  # the call failed, or gave no usable reply
    subset: str | None = None
    pools: tuple[str, ...] = ()
    group: str | None = None
    site: str | None = None
    question: str = ""
    images: tuple[str, ...] = ()
    walk: dict[str, Any] = Field(default_factory=dict)  # what SlideSeek did

    @field_validator("options")
    @classmethod
    def _upper_case_keys(cls, options: dict[str, str]) -> dict[str, str]:
        return {key.strip().upper(): text for key, text in options.items()}

    @model_validator(mode="after")
    def _answer_is_an_option(self) -> Self:
        if self.kind == "choice":
            self.answer = self.answer.strip().upper()
            if self.answer not in self.options:
                raise ValueError("the answer is not a key of its options")
        return self


def read_predictions(path: Path) -> list[Prediction]:
    predictions = []
    try:
        with path.open(encoding=encoding_of(path)) as file:
            for number, line in enumerate(file, start=1):
                try:
                    predictions += [Prediction.model_validate_json(line)] if line.strip() else []
                except ValidationError as error:
                    raise InputError(f"{path}, line {number}: {explain(error)}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if not predictions:
        raise InputError(f"{path} has no predictions")
    (_, _, name), count = Counter((p.benchmark, p.subset, p.id) for p in predictions).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path} has the id {name} {count} times")
    return predictions


def write_predictions(path: Path, predictions: list[Prediction]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, *(prediction.model_dump_json().encode() + b"\n" for prediction in predictions))
