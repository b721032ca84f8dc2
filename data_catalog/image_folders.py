"""Folders of ordinary images, for curation and benchmarks."""

from collections.abc import Iterator
from pathlib import Path

from slideseek.configs.errors import InputError
from slideseek.data_catalog.tables import TABLE_SUFFIXES, Row, has_columns, read_table

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif")
ALIASES = {
    **dict.fromkeys(("file", "images", "img", "path", "filename", "file_name", "image_path", "image_name"), "image"),
    **dict.fromkeys(("title", "text", "description"), "caption"),
    **dict.fromkeys(("patient", "patient_id", "case", "case_id"), "group"),
    **{"class": "label", "organ": "site", "license": "licence", "wsi": "slide"},
}
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation", "dev"), "validation")


def visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))


def images_under(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    found = (path for path in folder.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
    return sorted(path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts))


def table_in(path: Path, required: list[str]) -> Path | None:
    """Return the path if it is a table with these columns, or the one such table in a folder."""
    tables = [file for file in (visible(path) if path.is_dir() else [path]) if file.suffix.lower() in TABLE_SUFFIXES]
    fitting = [table for table in tables if has_columns(table, required, ALIASES)]
    if len(fitting) > 1:
        raise InputError(f"{path} has several tables that would do ({fitting[0].name}, {fitting[1].name}); name one")
    return fitting[0] if fitting else None


def split_of(row: Row) -> str:
    split = row.cells.get("split", "").lower()
    if split and split not in _SPLITS:
        raise row.error(f"split must be train, validation or test, not {split!r}")
    return _SPLITS.get(split, "")


def labelled_images(path: Path) -> Iterator[Row]:
    """Yield `image` and `label`, from a table or from class folders, which may lie under train, val and test."""
    if table := table_in(path, ["image", "label"]):
        yield from read_table(table, ["image", "label"], ALIASES)
        return
    for number, image in enumerate(images_under(path), start=1):
        *folders, _ = image.relative_to(path).parts
        split = folders.pop(0) if len(folders) > 1 and folders[0].lower() in _SPLITS else ""
        if folders:
            yield Row(
                path / "folders", number, {"image": str(image.relative_to(path)), "label": folders[0], "split": split}
            )
