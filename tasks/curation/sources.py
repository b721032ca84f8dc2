"""From a SOURCE argument to a description of what it holds."""

import re
from pathlib import Path
from typing import get_args

from slideseek.configs.errors import InputError
from slideseek.data_catalog.image_folders import images_under, labelled_images, table_in, visible
from slideseek.data_catalog.source_entries import Kind, Source, entry_for_labels, source_catalog

TABLE_COLUMNS: dict[Kind, list[str]] = {
    "regions": ["slide", "annotations"],
    "cases": ["image", "report"],
    "questions": ["question", "answer"],
    "labels": ["image", "label"],
    "captions": ["image", "caption"],
}
DOCUMENT_SUFFIXES = (".pdf", ".pptx")
VERDICTS_FILE = "verdicts.jsonl"


def resolve_sources(arguments: list[str]) -> dict[str, Source]:
    """Each is a path, a source's YAML file, or `NAME=PATH` with a kind or a catalog entry as the name."""
    sources: dict[str, Source] = {}
    for argument in arguments:
        source = _described(argument)
        if source.path is None or not source.path.exists():
            raise InputError(
                f"{source.path} does not exist" if source.path else f"give the data's place, as in {argument}=PATH"
            )
        path = source.path.absolute()
        kind = source.kind or _kind_of(path)
        if kind == "labels" and not source.labels:
            known = entry_for_labels({row.cells.get("label", "") for row in labelled_images(path)})
            source = known.model_copy(update=source.model_dump(exclude_unset=True)) if known else source
        name = source.name or path.stem
        if name in sources:
            name = f"{path.parent.name}-{name}"
        if name in sources:
            raise InputError(f"two sources are named {name}; describe one in a YAML file with its own `name`")
        sources[name] = source.model_copy(update={"kind": kind, "path": path, "name": name})
    return sources


def _described(argument: str) -> Source:
    catalog, (name, _, place) = source_catalog(), argument.partition("=")
    if not Path(argument).exists() and (name in catalog or name in get_args(Kind)):
        source = catalog.get(name) or Source.checked({"kind": name})
        return source.model_copy(update={"path": Path(place).expanduser() if place else None})
    path = Path(argument).expanduser()
    if path.suffix.lower() not in (".yaml", ".yml"):
        return Source(path=path)
    source = Source.load(path)
    return source.model_copy(
        update={key: path.parent / given for key in ("path", "prompt") if (given := getattr(source, key))}
    )


def _kind_of(path: Path) -> Kind:
    if (path / VERDICTS_FILE).exists():
        return "verdicts"
    for kind, columns in TABLE_COLUMNS.items():
        if table_in(path, columns):
            return kind
    files = visible(path) if path.is_dir() else [path]
    if any(file.suffix.lower() in DOCUMENT_SUFFIXES for file in files):
        return "documents"
    if path.is_dir() and (images := images_under(path)):
        # Guessing this wrongly would teach the model to refuse pathology, so the folder must say what it is.
        if re.fullmatch(r"photos|photographs|guardrail|coco.*", path.name, re.I):
            return "photos"
        if any(path.glob("*/report.*")):
            return "cases"
        if all(image.parent != path for image in images):
            return "labels"
        raise InputError(
            f"{path} has images with no captions or class folders. For everyday photographs, write photos={path}"
        )
    wanted = "; ".join(" and ".join(columns) for columns in TABLE_COLUMNS.values())
    raise InputError(f"cannot tell what {path} holds. A table needs one of these pairs of columns: {wanted}")
