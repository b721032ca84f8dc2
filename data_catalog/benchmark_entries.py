"""What a benchmark and its items are, the catalog of benchmarks, and the paper's models and figures."""

import csv
import string
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import Field

from slideseek.configs.base import Settings, read_yaml
from slideseek.configs.errors import InputError

CHOICE_INSTRUCTION = "Answer with the option\u2019s letter from the given choices directly."
ItemKind = Literal["choice", "caption", "differential"]
_HERE = Path(__file__).parent


class BenchmarkEntry(Settings):
    loader: str
    where: str
    """How to get the data."""
    prompt: str = ""
    expected: dict[str, int] = Field(default_factory=dict)
    """Items in each subset."""
    classes: dict[str, str] = Field(default_factory=dict)


class Baseline(Settings):
    title: str
    category: str
    id: str | None = None
    needs: str | None = None


@dataclass(frozen=True)
class Item:
    """`answer` is an option's key, a reference caption, or a diagnosis. Only `question` and pixels reach a model."""

    id: str
    kind: ItemKind
    answer: str
    question: str = ""
    options: dict[str, str] = field(default_factory=dict)
    images: tuple[Path, ...] = ()
    slide: Path | None = None
    mpp: float | None = None
    annotations: Path | None = None
    context: dict[str, str | None] = field(default_factory=dict)
    subset: str | None = None
    pools: tuple[str, ...] = ()  # further subsets that the item counts towards
    group: str | None = None


def lettered(texts: Iterable[str]) -> dict[str, str]:
    options = list(texts)
    if len(options) > len(string.ascii_uppercase):
        raise InputError(f"a question has {len(options)} options, and the limit is 26")
    return dict(zip(string.ascii_uppercase, options, strict=False))


def choice_question(question: str, options: dict[str, str]) -> str:
    return "\n".join([question, *(f"{key}. {text}" for key, text in options.items()), CHOICE_INSTRUCTION])


@cache
def benchmark_catalog() -> dict[str, BenchmarkEntry]:
    return {file.stem: BenchmarkEntry.load(file) for file in sorted((_HERE / "benchmarks").glob("*.yaml"))}


@cache
def baselines() -> dict[str, Baseline]:
    return {name: Baseline.checked(entry) for name, entry in read_yaml(_HERE / "baselines.yaml").items()}


@cache
def published_figures() -> list[dict[str, str]]:
    """Tables 4 to 14 of the paper, a row for each cell."""
    with (_HERE / "published.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
