"""A sheet of samples for a person to pass or fail, and the pass rate read back from it."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from slideseek.configs.errors import InputError
from slideseek.data_catalog.tables import read_table
from slideseek.tasks.files import write_csv


@dataclass(frozen=True)
class PassRate:
    source: str
    passed: int
    judged: int
    blank: int


def write_audit_sheet(out: Path, version: str, samples: list[dict[str, Any]]) -> Path:
    """A sheet that is already there may hold somebody's verdicts, and is left alone."""
    sheet = out / f"audit-{version}.csv"
    if not sheet.exists():
        rows = (
            sample | {"text": "\n".join(sample["turns"]), "images": "; ".join(sample["images"])} for sample in samples
        )
        write_csv(sheet, ("id", "source", "format", "verdict", "note", "text", "images"), rows)
    return sheet


def read_audit(sheet: Path) -> list[PassRate]:
    verdicts: dict[str, list[bool | None]] = defaultdict(list)
    for row in read_table(sheet, ["id", "source", "verdict"]):
        verdicts[row.cells.get("source", "")].append(row.yes_or_no("verdict"))
    if not any(verdict is not None for given in verdicts.values() for verdict in given):
        raise InputError(f"{sheet} has no verdicts yet: write pass or fail in its verdict column")
    return [PassRate(name, v.count(True), len(v) - v.count(None), v.count(None)) for name, v in verdicts.items()]
