"""How settings are validated, and read from YAML."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from slideseek.configs.errors import InputError


class Settings(BaseModel):
    """A misspelt setting is an error, never a silent default."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _accept_any_spelling(cls, values: Any) -> Any:
        """`Max-Fields`, as in the command's option, means `max_fields`."""
        if not isinstance(values, Mapping):
            return values
        return {str(key).strip().lower().replace("-", "_"): value for key, value in values.items()}

    @classmethod
    def load(cls, *files: os.PathLike[str] | str | None, **overrides: Any) -> Self:
        """Merge YAML files in order, then the overrides that are not None."""
        values: dict[str, Any] = {}
        for file in filter(None, files):
            values = merged(values, cls._accept_any_spelling(read_yaml(Path(file))))  # type: ignore[operator]
        return cls.checked(merged(values, {key: value for key, value in overrides.items() if value is not None}))

    @classmethod
    def checked(cls, values: Any) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(f"bad settings: {explain(error)}") from None


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    nested = {
        key: merged(base[key], value)
        for key, value in changes.items()
        if isinstance(value, dict) and isinstance(base.get(key), dict)
    }
    return base | changes | nested


def explain(error: ValidationError) -> str:
    """Name each fault without echoing its value, which may be a secret or a page of model text."""
    return "; ".join(
        f"{'.'.join(map(str, fault['loc']))}: ".lstrip(": ")
        + ("no such setting" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, "))
        for fault in error.errors()[:8]
    )


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML lets the last of two equal keys win in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [str(key.value) for key, _ in node.value]
        if twice := next((key for key in keys if keys.count(key) > 1), None):
            raise yaml.MarkedYAMLError(problem=f"{twice} is set twice", problem_mark=node.start_mark)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.expanduser().open("rb") as file:
            values = yaml.load(file, _UniqueKeyLoader)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(values, dict | None):
        raise InputError(f"{path} must hold `name: value` settings")
    return values or {}
