"""Reviewers' verdicts on screening results: verdicts.jsonl, which only ever grows."""

import os
import shutil
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from slideseek.configs.errors import InputError
from slideseek.tasks.agents.records import Result
from slideseek.tasks.cohort import safe_name

_FILE = "verdicts.jsonl"


class ReviewerVerdict(BaseModel):
    format_version: int = 1
    id: str
    key: str  # of the result that was reviewed
    verdict: Literal["agree", "correct"]
    diagnosis: str
    note: str
    time: datetime
    case: str | None
    site: str | None
    stain: str | None
    fields: dict[str, float | None]  # the high-power fields that the diagnosis is for, with their mpp

    def image(self, results: Path, field: str) -> Path:
        return results / "verdict_fields" / safe_name(self.key) / f"{safe_name(field)}.jpg"


def save_verdict(results: Path, result: Result, correction: str | None, note: str) -> ReviewerVerdict:
    """The fields are copied, so that the verdict keeps its images when the slide is screened again."""
    diagnosis = (correction or "").strip() or (
        result.diagnosis.primary if correction is None and result.diagnosis else ""
    )
    if not diagnosis:
        raise InputError(
            "give the right diagnosis" if correction is not None else "this slide has no diagnosis to agree with"
        )
    shown = result.diagnosis.cited if result.diagnosis else result.key_fields
    verdict = ReviewerVerdict(
        id=result.id,
        key=result.key,
        verdict="agree" if correction is None else "correct",
        diagnosis=diagnosis,
        note=note,
        time=datetime.now(UTC),
        case=result.case,
        site=result.context.site,
        stain=result.context.stain,
        fields={field.id: field.mpp for field in result.fields if field.id in shown and field.power == "high"},
    )
    for name in verdict.fields:
        verdict.image(results, name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(
            results / "slides" / safe_name(result.id) / "fields" / f"{safe_name(name)}.jpg",
            verdict.image(results, name),
        )
    with (results / _FILE).open("ab") as file:
        file.write(verdict.model_dump_json().encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())
    return verdict


def read_verdicts(results: Path) -> dict[str, ReviewerVerdict]:
    """Return each slide's latest verdict."""
    lines = (results / _FILE).read_bytes().splitlines() if (results / _FILE).exists() else []
    try:
        return {verdict.id: verdict for verdict in map(ReviewerVerdict.model_validate_json, filter(bytes.strip, lines))}
    except ValidationError:
        raise InputError(f"{results / _FILE} has a damaged line") from None
