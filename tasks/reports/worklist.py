"""cohort.csv, index.html, and a combined page for each case with several slides."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from slideseek.tasks.agents.records import Result, Status, Usage
from slideseek.tasks.cohort import safe_name
from slideseek.tasks.files import write_csv
from slideseek.tasks.reports.pages import PAGES

COLUMNS = (
    *("id", "slide", "status", "primary_diagnosis", "differentials", "confidence", "fields_viewed", "reason"),
    *("case", "category", "high_power_coverage", "seconds", "tokens", "cost"),
)
GROUPS = ("Likely malignant or positive", "Not examined", "Low confidence", "Other")


@dataclass(frozen=True)
class Line:
    """One slide's row. A cohort keeps only these in memory."""

    id: str
    slide: str
    case: str | None
    status: Status
    reason: str
    primary_diagnosis: str | None
    differentials: str
    category: str | None
    confidence: str | None
    positive: bool
    fields_viewed: int
    high_power_coverage: float | None
    seconds: float | None
    usage: Usage
    cited: tuple[tuple[str, str], ...]  # the first few field ids, with their findings
    has_thumbnail: bool
    saved: bool = True

    @classmethod
    def of(cls, result: Result, saved: bool = True) -> "Line":
        diagnosis = result.diagnosis
        findings = {field.id: field.finding for field in result.fields}
        answered_yes = result.checklist.features and any(row.verdict == "yes" for row in result.evidence)
        return cls(
            id=result.id,
            slide=result.slide,
            case=result.case,
            status=result.status,
            reason=result.reason,
            primary_diagnosis=diagnosis.primary if diagnosis else None,
            differentials="; ".join(diagnosis.differentials) if diagnosis else "",
            category=diagnosis.category if diagnosis else None,
            confidence=diagnosis.confidence if diagnosis else None,
            positive=diagnosis.category == "malignant" if diagnosis else bool(answered_yes),
            fields_viewed=result.fields_viewed,
            high_power_coverage=result.coverage.get("high"),
            seconds=result.seconds.get("total"),
            usage=result.usage,
            cited=tuple((name, findings[name]) for name in diagnosis.cited[:3]) if diagnosis and result.case else (),
            has_thumbnail=saved and result.facts is not None,
            saved=saved,
        )

    @property
    def folder(self) -> str:
        return safe_name(self.id)

    @property
    def group(self) -> int:
        """An index into GROUPS, which is the order in which a person should take the slides."""
        if self.positive:
            return 0
        if self.status in ("failed", "pending", "incomplete", "no_tissue"):
            return 1
        return 2 if self.status == "ok" and self.confidence != "high" else 3


def write_worklist(folder: Path, lines: list[Line], models: dict[str, str]) -> list[Path]:
    """Return the files written."""
    rows = (vars(line) | {"tokens": line.usage.tokens, "cost": round(line.usage.cost, 6)} for line in lines)
    write_csv(folder / "cohort.csv", COLUMNS, rows)
    ordered = sorted(lines, key=lambda line: line.group)
    by_case = defaultdict(list)
    for line in ordered:
        by_case[line.case].append(line)
    cases = {case: safe_name(case) for case, members in by_case.items() if case and len(members) > 1}
    for case, name in cases.items():
        (folder / "cases").mkdir(exist_ok=True)
        PAGES.write(folder / "cases" / f"{name}.html", "case.html", case=case, lines=by_case[case], models=models)
    PAGES.write(
        folder / "index.html",
        "index.html",
        lines=ordered,
        groups=GROUPS,
        cases=cases,
        models=models,
        statuses=Counter(line.status for line in lines),
        usage=sum((line.usage for line in lines), Usage()),
    )
    return [
        folder / "cohort.csv",
        folder / "index.html",
        *(folder / "cases" / f"{name}.html" for name in cases.values()),
    ]
