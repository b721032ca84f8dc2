"""From slides, folders and cohort tables to one entry a slide."""

import hashlib
import math
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

from pydantic import BaseModel, Field

from slideseek.configs.errors import InputError
from slideseek.data_catalog.tables import TABLE_SUFFIXES, Row, read_table
from slideseek.tasks.agents.records import Context
from slideseek.tasks.object_storage import is_url, list_slides, local_copy, remote_version
from slideseek.tasks.slides import SlideError, find_slides
from slideseek.tasks.slides.scale import check_mpp

MAX_SLIDES = 1_000_000
MAX_CONTEXT_LENGTH = 4000
_ALIASES = {"wsi": "slide", "slide_id": "id", "case_id": "case"}
_PLAIN_NAME = re.compile(r"\w([\w .,()+&=@-]{0,100}[\w)])?")


class Entry(BaseModel):
    """`diagnosis` and `annotations` are ground truth. Only `context` may reach a model."""

    id: str
    slide: str
    context: Context = Field(default_factory=Context)
    mpp: float | None = None
    mask: str | None = None
    case: str | None = None
    diagnosis: str | None = None
    annotations: str | None = None


def safe_name(identifier: str) -> str:
    """Return a file name for an id: the id itself when it is plain, and never a path."""
    if _PLAIN_NAME.fullmatch(identifier) and len(identifier.encode()) < 200:
        return identifier
    return f"{re.sub(r'[^A-Za-z0-9]+', '_', identifier)[:60]}-{_short_hash(identifier)}"


def read_cohort(inputs: Sequence[str | os.PathLike[str]]) -> list[Entry]:
    entries: list[Entry] = []
    listed: set[str] = set()
    for given in inputs:
        for entry in _remote_entries(str(given)) if is_url(given) else _entries_of(Path(given).expanduser().absolute()):
            # Rows with ids of their own may share a slide, for instance to try two contexts.
            if entry.id or entry.model_dump_json() not in listed:
                listed.add(entry.model_dump_json())
                entries.append(entry)
            if len(entries) > MAX_SLIDES:
                raise InputError(f"a cohort may have at most {MAX_SLIDES:,} slides")
    if not entries:
        raise InputError(f"no slides were found in {', '.join(map(str, inputs))}")
    _name_entries(entries)
    return entries


def _entries_of(path: Path) -> Iterator[Entry]:
    if path.is_dir():
        yield from (Entry(id="", slide=os.path.normpath(slide)) for slide in find_slides(path))
    elif not path.exists():
        raise InputError(f"{path} does not exist")
    elif path.suffix.lower() in (".xls", ".ods"):
        raise InputError(f"{path}: save the table as XLSX or CSV")
    elif path.suffix.lower() in TABLE_SUFFIXES:
        yield from map(_entry_of, read_table(path, ["slide"], _ALIASES))
    else:
        yield Entry(id="", slide=os.path.normpath(path))


def _remote_entries(url: str) -> Iterator[Entry]:
    if Path(url).suffix.lower() in TABLE_SUFFIXES:
        table = local_copy(url, remote_version(url), max_gb=math.inf)
        yield from (_entry_of(row, url.rpartition("/")[0]) for row in read_table(table, ["slide"], _ALIASES))
    else:
        yield from (Entry(id="", slide=slide) for slide in list_slides(url))


def _place(row: Row, text: str, remote_folder: str | None) -> str:
    if is_url(text) or not remote_folder:
        return text if is_url(text) else os.path.normpath(row.path_to(text))
    scheme, _, folder = remote_folder.partition("://")
    return f"{scheme}://{posixpath.normpath(posixpath.join(folder, PureWindowsPath(text).as_posix()))}"


def _entry_of(row: Row, remote_folder: str | None = None) -> Entry:
    cells = row.cells
    if "slide" not in cells:
        raise row.error("the slide cell is empty")
    context = {name: cells.get(name) for name in Context.model_fields}
    if long := next((name for name, text in context.items() if len(text or "") > MAX_CONTEXT_LENGTH), None):
        raise row.error(f"{long} is over the limit of {MAX_CONTEXT_LENGTH:,} characters")
    mpp = row.number_in("mpp")
    try:
        if mpp is not None:
            check_mpp(mpp)
    except SlideError as error:
        raise row.error(str(error)) from None
    paths = {
        name: _place(row, cells[name], remote_folder) for name in ("slide", "mask", "annotations") if name in cells
    }
    plain = {name: cells.get(name) for name in ("case", "diagnosis")}
    return Entry.model_validate({"id": cells.get("id", ""), "context": context, "mpp": mpp, **paths, **plain})


def _name_entries(entries: list[Entry]) -> None:
    """An id defaults to the file's name without its ending, with a hash of the path when two would be the same."""
    stems = [entry.id or re.sub(r"(\.ome)?\.[^.]*$", "", Path(entry.slide).name, flags=re.I) for entry in entries]
    uses = Counter(stem.casefold() for stem in stems)
    for entry, stem in zip(entries, stems, strict=True):
        entry.id = entry.id or (stem if stem and uses[stem.casefold()] == 1 else f"{stem}-{_short_hash(entry.slide)}")
    seen: dict[str, Entry] = {}
    for entry in entries:
        # Some file systems ignore letter case.
        if (other := seen.setdefault(entry.id.casefold(), entry)) is not entry:
            raise InputError(
                f"the id {entry.id} is used twice, for {other.slide} and {entry.slide}; give each row its own id"
            )


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
