"""What a curation source is, and the sources that the catalog knows."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from slideseek.configs.base import Settings
from slideseek.configs.curation import Question
from slideseek.data_catalog.vocabulary import Category, builtin_vocabulary, category_of

Kind = Literal["captions", "labels", "cases", "documents", "regions", "questions", "photos", "verdicts"]


class Label(Settings):
    name: str
    site: str | None = None
    category: Category | None = None
    """The default is what the name implies."""


class Source(Settings):
    kind: Kind | None = None
    """The default is what the path holds."""
    path: Path | None = None
    """Relative to the YAML file."""
    name: str | None = None
    licence: str = "not stated"
    site: str | None = None
    stain: str | None = None
    mpp: float | None = Field(None, gt=0)
    """Of a labelled set's images."""
    labels: dict[str, Label] = Field(default_factory=dict)
    """What each folder name or label stands for."""
    prompt: Path | None = None
    """A Jinja template for synthesis, in place of the one for this kind. It is given `text` and `turns`."""
    questions: dict[Question, float] | None = None
    """In place of the run's setting of this name."""
    magnifications: tuple[float, ...] = (20, 5, 1.25)
    """At which annotated regions are read."""
    fields_per_slide: int = Field(12, ge=1, le=10_000)
    """At the first magnification; each later one gets half as many as the one before."""
    outside_is_normal: bool = False
    """The annotations are exhaustive, so tissue outside them is normal."""

    def label(self, key: str) -> Label:
        given = self.labels.get(key) or Label(name=key.replace("_", " ").strip())
        sites = sorted(builtin_vocabulary().sites_in(given.name))
        site = given.site or self.site or (sites[0] if len(sites) == 1 else None)
        return Label(name=given.name, site=site, category=given.category or category_of(given.name))


def source_catalog() -> dict[str, Source]:
    return {file.stem: Source.load(file) for file in sorted(Path(__file__).with_name("sources").glob("*.yaml"))}


def entry_for_labels(labels: set[str]) -> Source | None:
    """Recognise a published set by its class names."""
    return next((entry for entry in source_catalog().values() if labels and labels <= entry.labels.keys()), None)
