"""Settings of `slideseek screen`."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, PositiveInt, model_validator

from slideseek.configs.base import Settings
from slideseek.configs.checklist import MAX_FEATURES, Feature
from slideseek.configs.drivers import DriverUse
from slideseek.configs.models import ModelSettings


class CacheSettings(Settings):
    folder: Path | None = None
    """The default is `cache` under SLIDESEEK_HOME."""
    max_gb: float = Field(20, ge=0)
    """0 turns the cache off."""


class WalkSettings(Settings):
    """What decides a slide's result, apart from its models. A change screens the slide again."""

    task: str = Field("Find any disease on this slide and diagnose it.", max_length=2000)
    """What the supervisor is asked to do."""
    question: str | None = Field(None, min_length=2, max_length=2000)
    """Answer this with an evidence table, instead of giving a diagnosis."""
    checklist: list[Feature] = Field(default_factory=list, max_length=MAX_FEATURES)
    """The features to look for. The default is to have a model derive them from the question."""
    region: tuple[int, int, PositiveInt, PositiveInt] | None = None
    """Review only this level-0 box: x, y, width, height."""
    max_fields: int = Field(47, ge=1, le=5000)
    """Fields viewed on one slide. The default is the paper's mean."""
    max_rounds: int = Field(12, ge=1, le=500)
    max_tokens: int = Field(1_000_000, ge=1)
    """Prompt and reply tokens on one slide, over all its models."""
    explorers: int = Field(4, ge=1, le=64)
    """Explorers at work on one slide at once."""
    field_px: int = Field(896, ge=224, le=2048)
    """A field's side."""
    survey_share: float = Field(0.35, gt=0, le=1)
    """The share of `max_fields` that the built-in supervisor keeps for a first look at every island."""
    benign_coverage: float = Field(0.95, ge=0.8, le=1)
    """The share of tissue that must be seen at high power before a non-malignant result can be high confidence."""
    random_walk: bool = False
    """View random high-power fields instead of searching: a control for evaluations."""
    icc: bool = True
    """Convert colours to sRGB when the slide has a profile."""


class ScreenSettings(WalkSettings, DriverUse):
    model: str | None = None
    """Describes fields and gives the differential. With none, slides are only surveyed."""
    supervisor: str | None = None
    """An LLM for this role. The default is the built-in agent."""
    explorer: str | None = None
    writer: str | None = None
    """An LLM for the report. The default is the supervisor's, or else the built-in writer."""
    parallel_slides: int | None = Field(None, ge=1, le=256)
    """The default keeps the concurrency limit in use."""
    reader_timeout_s: float = Field(300, gt=0)
    """The longest that a survey, or the read of one field, may take before its worker is ended."""
    settle_s: float = Field(0, ge=0)
    """A file that changed this recently may still be being copied, and is left pending."""
    failures_allowed: int = Field(0, ge=0)
    """With more new failures than this, the flow is marked failed in Prefect."""
    cache: CacheSettings = Field(default_factory=CacheSettings)

    @model_validator(mode="after")
    def _agents_need_a_model(self) -> Self:
        if not self.model and (self.supervisor or self.explorer or self.writer):
            raise ValueError("LLM agents need --model too, to describe the fields")
        return self

    def roles(self) -> dict[str, ModelSettings]:
        named = {
            "model": self.model,
            "supervisor": self.supervisor,
            "explorer": self.explorer,
            "writer": self.writer or self.supervisor,
        }
        return {role: self.resolve(name) for role, name in named.items() if name}

    def walk(self) -> dict[str, Any]:
        in_use = {"default_drivers": True, "drivers": set(self.default_drivers.values())}
        return self.model_dump(mode="json", include=dict.fromkeys(WalkSettings.model_fields, True) | in_use)  # type: ignore[arg-type]
