"""The one reader of tables, for files as people really save them."""

import ast
import csv
import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer

from slideseek.configs.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".jsonl", ".parquet")
MAX_TEXT_TABLE_MB = 1000
_HEADER_SEARCH_ROWS = 50
_YES, _NO = ("yes", "y", "1", "true", "pass", "ok", "correct"), ("no", "n", "0", "false", "fail", "incorrect", "wrong")


class MissingColumnsError(InputError):
    pass


@dataclass(frozen=True)
class Row:
    """Keys are lower case with underscores. Empty cells are left out."""

    table: Path
    number: int
    cells: dict[str, str]

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.table}, row {self.number}: {cause}")

    def number_in(self, column: str) -> float | None:
        """For small measurements, in which a comma can only be a decimal comma."""
        text = self.cells.get(column, "")
        if text.lower() in ("", "na", "n/a", "nan", "none", "null", "unknown", "-"):
            return None
        try:
            return float(text.replace(",", "."))
        except ValueError:
            raise self.error(f"{column} must be a number, not {text!r}") from None

    def yes_or_no(self, column: str) -> bool | None:
        """Return None for an empty cell."""
        text = self.cells.get(column, "").casefold().rstrip(".")
        if text and text not in _YES + _NO:
            raise self.error(f"{column} must be yes or no (or pass or fail), not {text!r}")
        return text in _YES if text else None

    def list_in(self, column: str) -> list[str]:
        """A cell holds a JSON or Python list, or items with `;` or `|` between them."""
        text = self.cells.get(column, "")
        if text.startswith("["):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return [str(item) for item in ast.literal_eval(text)]
        return [item.strip() for item in re.split(r"[;|]", text) if item.strip()]

    def path_to(self, text: str) -> Path:
        """Resolve a path against the table's folder, whichever slashes it was typed with."""
        return self.table.parent / Path(text.replace("\\", "/")).expanduser()


@lru_cache(maxsize=1024)
def column_key(header: str) -> str:
    return re.sub(r"[\s_-]+", "_", header.strip().strip("\ufeff").lower())


def read_table(path: Path, required: Sequence[str], aliases: Mapping[str, str] | None = None) -> Iterator[Row]:
    """Yield the rows under the first line that names the required columns. `aliases` maps other names to ours."""
    header = _Header(path, required, aliases or {})
    try:
        suffix = path.suffix.lower()
        if suffix in (".jsonl", ".parquet"):
            for number, record in _jsonl_records(path) if suffix == ".jsonl" else _parquet_records(path):
                names = header.keys(record)
                if missing := [name for name in required if name not in names]:
                    raise MissingColumnsError(f"{path}, row {number}: there is no {missing[0]}")
                yield _row(path, number, names, [_cell_text(value) for value in record.values()])
            return
        for lines in _sheets(path) if suffix in (".xlsx", ".xlsm") else _dialects(path):
            if columns := header.find(lines):
                for number, cells in lines:
                    is_header_again = header.keys(cells[:1]) == columns[:1] and header.keys(cells) == columns
                    if any(cell.strip() for cell in cells) and not is_header_again:
                        yield _row(path, number, columns, cells)
                return
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (csv.Error, zipfile.BadZipFile, KeyError, ValueError) as error:
        raise InputError(f"{path} is not a readable table: {error}") from None
    raise MissingColumnsError(
        f"{path} has no header row with the column{'s' * (len(required) > 1)} {', '.join(required)}"
    )


_Lines = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class _Header:
    table: Path
    required: Sequence[str]
    aliases: Mapping[str, str]

    def keys(self, cells: Iterable[str]) -> list[str]:
        keys = [column_key(cell) for cell in cells]
        # An alias gives way when the table also has our own name for the column.
        return [key if self.aliases.get(key) in keys else self.aliases.get(key, key) for key in keys]

    def find(self, lines: _Lines) -> list[str] | None:
        try:
            for number, cells in islice(lines, _HEADER_SEARCH_ROWS):
                keys = self.keys(cells)
                if set(self.required) <= set(keys):
                    if twice := next((key for key in keys if key and keys.count(key) > 1), None):
                        raise Row(self.table, number, {}).error(f"there are two columns for {twice}")
                    return keys
        except csv.Error:  # quotes that make no sense with this separator
            return None
        return None


def _row(table: Path, number: int, names: list[str], cells: list[str]) -> Row:
    if any(cell.strip() for cell in cells[len(names) :]):
        raise Row(table, number, {}).error(
            "it has more cells than the header; put quotes around a value that holds the separator"
        )
    pairs = zip(names, (cell.strip() for cell in cells), strict=False)
    return Row(table, number, {name: cell for name, cell in pairs if name and cell})


def encoding_of(path: Path) -> str:
    if path.stat().st_size > MAX_TEXT_TABLE_MB * 1e6:
        raise InputError(f"{path} is over the limit of {MAX_TEXT_TABLE_MB} MB for text; use Parquet")
    text = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if text is None:
        raise InputError(f"{path} is not text; save it as UTF-8")
    return text.encoding.replace("utf_8", "utf_8_sig")


def _dialects(path: Path) -> Iterator[_Lines]:
    with path.open(encoding=encoding_of(path), newline="") as file:
        for separator in ",;\t|":
            file.seek(0)
            yield enumerate(csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True), start=1)


def _sheets(path: Path) -> Iterator[_Lines]:
    import openpyxl

    with path.open("rb") as file:
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some writers record a wrong size
            yield enumerate(([_sheet_text(cell) for cell in row] for row in sheet.iter_rows()), start=1)


def _sheet_text(cell: Any) -> str:
    """A spreadsheet stores 007 as the number 7 with the format 000."""
    text = _cell_text(cell.value)
    return text.zfill(len(cell.number_format)) if text.isdigit() and set(cell.number_format) == {"0"} else text


def _cell_text(value: object) -> str:
    if value is None or value != value:  # NaN is how data frames write an empty cell
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else str(value)


def _jsonl_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    with path.open(encoding=encoding_of(path)) as file:
        for number, line in ((n, line) for n, line in enumerate(file, start=1) if line.strip()):
            try:
                record = json.loads(line)
            except ValueError as error:
                raise Row(path, number, {}).error(f"not JSON: {error}") from None
            if not isinstance(record, dict):
                raise Row(path, number, {}).error("not a JSON object")
            yield number, record


def _parquet_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    import pyarrow.parquet

    batches = pyarrow.parquet.ParquetFile(path).iter_batches(8192)
    yield from enumerate((record for batch in batches for record in batch.to_pylist()), start=1)


def has_columns(path: Path, required: Sequence[str], aliases: Mapping[str, str] | None = None) -> bool:
    try:
        return next(read_table(path, required, aliases), None) is not None
    except MissingColumnsError:
        return False
