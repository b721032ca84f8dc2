"""Writes that a killed process cannot leave half done."""

import csv
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

_FORMULA_START = ("=", "+", "-", "@", "\t", "\r")


def temporary_name(path: Path) -> Path:
    """Return a hidden sibling of `path` that no other writer uses."""
    return path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")


def write_atomically(path: Path, *parts: bytes | memoryview) -> None:
    temporary = temporary_name(path)
    try:
        with temporary.open("wb") as file:
            file.writelines(parts)
        temporary.replace(path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    for row in rows:
        cells = (row.get(column) for column in columns)
        writer.writerow(
            f"'{c}" if isinstance(c, str) and c.lstrip(" ").startswith(_FORMULA_START) else c for c in cells
        )
    write_atomically(path, text.getvalue().encode(errors="backslashreplace"))
