"""Settings of `slideseek evaluate` and `slideseek score`."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveInt

from slideseek.configs.models import ModelUse

Control = Literal["no-image", "thumbnail", "random"]


class ScoreSettings(ModelUse):
    pathmmu_rules: bool = False
    """Also score choices by PathMMU's official parser, which guesses when it cannot read a reply."""
    vocabulary: Path | None = None
    """More diagnoses and synonyms, in the form of data_catalog/diagnoses.yaml."""
    judge: str | None = None
    """An LLM that grades diagnoses, in place of the vocabulary."""
    grades: Path | None = None
    """A filled-in grading sheet, in place of the vocabulary."""
    wordnet: Path | None = None
    """WordNet's folder, for METEOR. The default is NLTK's download, or the system's."""
    replicates: int = Field(1000, ge=100, le=100_000)
    """Bootstrap replicates, and permutations."""
    seed: int = 0


class EvaluateSettings(ScoreSettings):
    model: list[str] = Field(default_factory=list)
    controls: list[Control] = Field(default_factory=list)
    """`thumbnail` and `random` apply to slides."""
    supervisors: list[str] = Field(default_factory=list)
    """SlideSeek runs for every pair of supervisor and explorer. `builtin` names the built-in agent."""
    explorers: list[str] = Field(default_factory=list)
    budgets: list[PositiveInt] = Field(default_factory=list)
    """Further values of `max_fields` to run SlideSeek with."""
    screening: dict[str, Any] = Field(default_factory=dict)
    """Settings of `screen`."""
    limit: int | None = Field(None, ge=1)
    """Use a seeded sample of this many items from each benchmark."""
