"""Settings of `slideseek pipeline`: those of each stage's own command, under its name."""

from pydantic import Field

from slideseek.configs.base import Settings


class Promotion(Settings):
    """The model goes on to screening only if every pooled score of this metric reaches the threshold."""

    metric: str = "accuracy"
    at_least: float = Field(0.8, ge=0, le=1)


class PipelineSettings(Settings):
    curate: dict[str, object]
    """Needs `sources`."""
    train: dict[str, object] = Field(default_factory=dict)
    evaluate: dict[str, object]
    """Needs `benchmarks`."""
    promote: Promotion = Field(default_factory=Promotion)
    screen: dict[str, object]
    """Needs `inputs`."""
