"""One loader a kind of source."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from slideseek.configs.errors import InputError
from slideseek.data_catalog.image_folders import ALIASES, images_under, labelled_images, split_of, table_in, visible
from slideseek.data_catalog.source_entries import Kind, Label, Source
from slideseek.data_catalog.tables import Row, encoding_of, read_table
from slideseek.tasks.curation.documents import figures_in
from slideseek.tasks.curation.records import Record, short_hash
from slideseek.tasks.curation.regions import annotated_fields
from slideseek.tasks.curation.sources import DOCUMENT_SUFFIXES, TABLE_COLUMNS
from slideseek.tasks.reports.verdicts import read_verdicts

_IDENTIFYING = (
    "name",
    "patient_name",
    "first_name",
    "last_name",
    "surname",
    "dob",
    "date_of_birth",
    "mrn",
    "accession",
)


def load_source(source: Source, scratch: Path, seed: int) -> Iterator[Record]:
    """`scratch` takes the images that are cut out of documents and slides."""
    assert source.kind and source.path and source.name
    label_of: Callable[[str], Label] = cache(source.label)
    loaders: dict[Kind, Callable[[Path], Iterator[Record]]] = {
        "captions": lambda path: (_from_row(row, "caption") for row in _rows(path, "captions")),
        "questions": lambda path: (_from_row(row, "answer") for row in _rows(path, "questions")),
        "labels": lambda path: map(_from_row, labelled_images(path)),
        "cases": _cases,
        "photos": lambda path: (Record(str(image.relative_to(path)), [str(image)]) for image in images_under(path)),
        "documents": lambda path: _documents(path, scratch),
        "regions": lambda path: annotated_fields(
            table_in(path, TABLE_COLUMNS["regions"]) or path, source, scratch, seed
        ),
        "verdicts": _verdicts,
    }
    for number, record in enumerate(loaders[source.kind](source.path)):
        record.source, record.kind, record.id = source.name, source.kind, short_hash(source.name, number, record.origin)
        if record.label:
            label = label_of(record.label)
            record.label, record.site = label.name, record.site or label.site or ""
            record.category = record.category or label.category or ""
        record.site, record.stain = (record.site or source.site or "").lower(), record.stain or source.stain or ""
        record.licence, record.mpp = record.licence or source.licence, record.mpp or str(source.mpp or "")
        # A patient keeps one group across sources. Group names can identify people, so only a hash goes on.
        record.group = short_hash(record.group.casefold()) if record.group else record.id
        yield record


def _rows(path: Path, kind: Kind) -> Iterator[Row]:
    table = table_in(path, TABLE_COLUMNS[kind])
    if table is None:
        raise InputError(f"{path} has no rows under the columns {' and '.join(TABLE_COLUMNS[kind])}")
    return read_table(table, TABLE_COLUMNS[kind], ALIASES)


def _from_row(row: Row, text_column: str = "") -> Record:
    cells = row.cells
    group = cells.get("group", "")
    return Record(
        origin=f"row {row.number}",
        images=[str(row.path_to(name)) for name in row.list_in("image")],
        text=cells.get(text_column, ""),
        label=cells.get("label") or cells.get("diagnosis", ""),
        split=split_of(row),
        mpp=str(row.number_in("mpp") or ""),
        identifiers=[cells[name] for name in _IDENTIFYING if name in cells]
        + ([group] if _looks_like_an_id(group) else []),
        **{name: cells.get(name, "") for name in ("question", "group", "site", "stain", "category", "licence")},  # type: ignore[arg-type]
    )


def _looks_like_an_id(text: str) -> bool:
    return len(text) > 4 and any(letter.isdigit() for letter in text)


def _cases(path: Path) -> Iterator[Record]:
    """A table with `report`, or a folder for each case with its images and a report.txt."""
    if path.is_file() or table_in(path, TABLE_COLUMNS["cases"]):
        yield from (_from_row(row, "report") for row in _rows(path, "cases"))
        return
    for folder in filter(Path.is_dir, visible(path)):
        reports = [file for file in visible(folder) if file.name.lower() in ("report.txt", "report.md")]
        text = reports[0].read_text(encoding_of(reports[0])) if reports else ""
        images, known = list(map(str, images_under(folder))), [folder.name] if _looks_like_an_id(folder.name) else []
        yield Record(folder.name, images, text, group=folder.name, identifiers=known)


def _documents(path: Path, scratch: Path) -> Iterator[Record]:
    files = sorted(path.rglob("[!.~]*")) if path.is_dir() else [path]
    for file in (file for file in files if file.suffix.lower() in DOCUMENT_SUFFIXES):
        for page, images, text in figures_in(file, scratch):
            yield Record(f"{file.name}, page {page}", list(map(str, images)), text, group=file.name)


def _verdicts(results: Path) -> Iterator[Record]:
    """A reviewer's diagnosis labels the fields that were cited for the slide."""
    for verdict in read_verdicts(results).values():
        for name, mpp in verdict.fields.items():
            yield Record(
                origin=f"{verdict.id}, {name}",
                images=[str(verdict.image(results, name))],
                label=verdict.diagnosis,
                group=verdict.case or verdict.id,
                site=verdict.site or "",
                stain=verdict.stain or "",
                mpp=str(mpp or ""),
            )
