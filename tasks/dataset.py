"""Instruction data: the curated format, and LLaVA-style JSON."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from slideseek.configs.errors import InputError

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
PLACEHOLDER = "<image>"
FORMATS = ("conversation", "description", "multiple_choice", "free_response", "text_only", "guardrail")
_TEXT_COLUMNS = ("id", "split", "group", "format", "source", "licence", "prompt", "model", "site", "stain", "category")
SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in _TEXT_COLUMNS),
        ("caption", pa.bool_()),  # part of the subset for stage 1
        ("images", pa.list_(pa.string())),  # relative to the data set's folder
        ("turns", pa.list_(pa.string())),  # question, answer, question, ...; each image has one placeholder
    ]
)
_ROLES = {"human": "user", "user": "user", "gpt": "assistant", "assistant": "assistant", "system": "system"}


@dataclass(frozen=True)
class Sample:
    id: str
    turns: list[str]
    images: list[Path]
    split: str = "train"
    group: str = ""
    caption: bool = False
    is_pathology: bool = True
    system: str | None = None
    problem: str = ""  # why the record could not be read

    def chat(self, turns: int | None = None) -> list[dict[str, Any]]:
        chat: list[dict[str, Any]] = [] if self.system is None else [{"role": "system", "content": self.system}]
        for number, text in enumerate(self.turns[:turns]):
            first, *rest = (text.strip(),) if number % 2 else text.split(PLACEHOLDER)
            content = [{"type": "text", "text": first}]
            for after in rest:  # the processor puts its own newline after an image
                content += [{"type": "image"}, {"type": "text", "text": after.removeprefix("\n")}]
            chat.append({"role": "assistant" if number % 2 else "user", "content": content})
        return chat


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        raise InputError(f"{folder} is not a finished data set: it has no readable {MANIFEST}") from None
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(f"{folder} was written by a newer slideseek")
    return manifest


def read_records(folder: Path) -> Iterator[dict[str, Any]]:
    return read_shards(folder, read_manifest(folder)["shards"])


def is_whole(folder: Path) -> bool:
    try:
        return all(
            (folder / name).exists() for name in {name for record in read_records(folder) for name in record["images"]}
        )
    except InputError:
        return False


def read_shards(folder: Path, shards: list[str]) -> Iterator[dict[str, Any]]:
    for shard in shards:
        try:
            for batch in pq.ParquetFile(folder / shard).iter_batches(4096):
                yield from batch.to_pylist()
        except (OSError, pa.ArrowInvalid) as error:
            raise InputError(f"{folder / shard} is missing or damaged: {error}") from None


def read_samples(dataset: Path, image_folder: Path | None = None) -> Iterator[Sample]:
    if not dataset.is_dir():
        for number, record in enumerate(_json_records(dataset), start=1):
            yield _from_llava(record, number, image_folder or dataset.parent)
        return
    for record in read_records(dataset):
        images = [dataset / name for name in record["images"]]
        is_pathology = record["format"] != "guardrail"
        yield Sample(
            record["id"], record["turns"], images, record["split"], record["group"], record["caption"], is_pathology
        )


def _json_records(path: Path) -> list[Any]:
    try:
        data = path.read_bytes()
        records = (
            [json.loads(line) for line in data.splitlines() if line.strip()]
            if path.suffix == ".jsonl"
            else json.loads(data)
        )
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path} is not JSON: {error}") from None
    if not isinstance(records, list):
        raise InputError(f"{path} must hold a list of LLaVA-style records")
    return records


def _from_llava(record: Any, number: int, folder: Path) -> Sample:
    """With no `split`, one image in 20 is held out for validation. With no `caption`, one turn on one image is one."""
    name = str(record.get("id", number) if isinstance(record, dict) else number)
    try:
        given = record.get("image") or record.get("images") or []
        names = [given] if isinstance(given, str) else given
        images = [folder / image.replace("\\", "/") for image in names]
        said = [(_ROLES[turn["from"].lower()], turn["value"] + "") for turn in record["conversations"]]
    except (KeyError, TypeError, AttributeError) as error:
        return Sample(name, [], [], problem=f"it is not a LLaVA-style record ({type(error).__name__}: {error})")
    system = said.pop(0)[1] if said and said[0][0] == "system" else None
    if [role for role, _ in said] != ["user", "assistant"] * (len(said) // 2):
        return Sample(name, [], [], problem="its turns are not questions and answers by turns")
    group = str(record.get("group") or (names[0] if names else name))
    split = str(
        record.get("split") or ("validation" if hashlib.sha256(group.encode()).digest()[0] < 13 else "train")
    ).lower()
    if split not in ("train", "validation", "val", "test"):
        return Sample(name, [], [], problem=f"its split, {split}, is not train, validation or test")
    caption = bool(record.get("caption", len(images) == 1 and len(said) == 2))
    split = "validation" if split == "val" else split
    return Sample(
        name, [text for _, text in said], images, split, group, caption, record.get("format") != "guardrail", system
    )


def to_llava(record: dict[str, Any]) -> dict[str, Any]:
    turns = [{"from": "gpt" if number % 2 else "human", "value": text} for number, text in enumerate(record["turns"])]
    images = record["images"]
    kept = {name: value for name, value in record.items() if name not in ("turns", "images")}
    return kept | ({"image": images[0] if len(images) == 1 else images} if images else {}) | {"conversations": turns}
