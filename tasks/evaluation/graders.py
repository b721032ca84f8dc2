"""Who decides whether a diagnosis is right: the vocabulary, an LLM judge, or a person with a blinded sheet."""

import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from slideseek.configs.errors import InputError
from slideseek.data_catalog.tables import read_table
from slideseek.data_catalog.vocabulary import Vocabulary
from slideseek.models.gateway import Call
from slideseek.models.identity import digest_of
from slideseek.models.interface import ModelError, Request, user
from slideseek.models.structured import is_refusal, last_json_object, without_thinking
from slideseek.tasks.agents.differential import names_a_diagnosis
from slideseek.tasks.evaluation.choices import parse_choice
from slideseek.tasks.files import write_csv
from slideseek.tasks.prompting import Prompts

PROMPTS = Prompts(__file__)
_LIST_MARK = re.compile(r"^\W*(?:\d[.)]|(?:primary|other|differential)[\w ]{0,20}:)?[\s*]*", re.I)


class Claim(NamedTuple):
    truth: str
    site: str
    diagnosis: str

    @property
    def id(self) -> str:
        return f"c{digest_of(*self)[:12]}"  # the letter keeps a spreadsheet from reading it as a number


@dataclass(frozen=True)
class Grader:
    name: str
    grade: Callable[[list[Claim]], Iterable[bool | None]]  # None where the grader itself failed


def diagnoses_in(response: str) -> list[str]:
    """Return the primary diagnosis and up to two others: from JSON in our form or the paper's, or from a list."""
    text = without_thinking(response)
    if (reply := last_json_object(text)) is not None:
        primary = next((value for key, value in reply.items() if key.lower().startswith("primary")), None)
        others: object = next(
            (value for key, value in reply.items() if key.lower().startswith(("other", "differential"))), []
        )
        names = [primary, *(others if isinstance(others, list) else [others])] if reply.get("diagnosable", True) else []
    else:
        lines = [] if "{" in text or is_refusal(text) else (_LIST_MARK.sub("", line) for line in text.splitlines())
        names = [line for line in lines if line and not line.endswith(":")]
    if not (names and isinstance(names[0], str) and names_a_diagnosis(names[0])):
        return []
    return [name.strip() for name in names[:3] if isinstance(name, str)]


def by_vocabulary(extra: Path | None) -> Grader:
    vocabulary = Vocabulary(extra)
    return Grader("vocabulary", lambda claims: (vocabulary.same(c.diagnosis, c.truth, c.site) for c in claims))


def by_judge(name: str, call: Call, width: int) -> Grader:
    def judge(claim: Claim) -> bool | None:
        try:
            reply = call("judge", Request((user(PROMPTS.render("judge", claim=claim)),)), "")
        except ModelError:
            return None
        choice = parse_choice(reply.text, {"A": "same", "B": "different"}) if reply.outcome == "complete" else None
        return None if choice is None else choice == "A"

    def grade(claims: list[Claim]) -> list[bool | None]:
        with ThreadPoolExecutor(width) as pool:
            return list(pool.map(judge, claims))

    return Grader(f"LLM judge ({name})", grade)


def by_sheet(sheet: Path) -> Grader:
    def grade(claims: list[Claim]) -> list[bool | None]:
        given = {row.cells.get("id"): row.yes_or_no("correct") for row in read_table(sheet, ["id", "correct"])}
        if blank := [claim.id for claim in claims if given.get(claim.id) is None]:
            raise InputError(f"{sheet} has no grade for {len(blank)} row(s), such as {blank[0]}")
        return [given[claim.id] for claim in claims]

    return Grader(f"grading sheet ({sheet.name})", grade)


def write_grading_sheet(out: Path, claims: list[Claim]) -> None:
    """It shows neither model nor rank, and its order is that of a hash. A sheet already there may hold grades."""
    ordered = sorted(claims, key=lambda claim: claim.id)
    sheet = out / f"grading-{digest_of(ordered)[:8]}.csv"
    if not sheet.exists():
        write_csv(sheet, ("id", "site", "truth", "diagnosis", "correct"), (c._asdict() | {"id": c.id} for c in ordered))
