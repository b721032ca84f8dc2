"""Settings of `slideseek curate`."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from slideseek.configs.base import Settings
from slideseek.configs.models import ModelUse

PAPER_MODELS = {
    "model": "Qwen/Qwen2-7B-Instruct",
    "image_filter": {"encoder": "MahmoodLab/conchv1_5", "tile_size": 448},
}
Question = Literal["multiple_choice", "free_response", "conversation", "describe", "feature", "differential"]


class ImageFilterSettings(Settings):
    encoder: str | None = "facebook/dinov2-small"
    """`null` turns the filter off."""
    tile_size: int = Field(224, ge=28)
    pathology: Path | None = None
    """A folder of examples. The default is the labelled sources."""
    other: Path | None = None
    """A folder of counter-examples. The default is the guardrail photographs."""
    steps: int = Field(30, ge=1)


class CurateSettings(ModelUse):
    model: str | None = None
    """The LLM of the text filter and of synthesis. With none, neither is run."""
    synthesis_model: str | None = None
    """For synthesis, when it should differ."""
    image_filter: ImageFilterSettings = Field(default_factory=ImageFilterSettings)
    min_side: int = Field(336, ge=1)
    """Labelled patch sets are exempt."""
    exclude: list[Path] = Field(default_factory=list)
    """Folders of benchmark images. Anything that matches one is rejected."""
    questions: dict[Question, float] = Field(
        default={
            "multiple_choice": 0.1,
            "free_response": 0.1,
            "conversation": 0.05,
            "describe": 0.15,
            "feature": 0.5,
            "differential": 0.1,
        }
    )
    """For each labelled image, the chance of each kind of question, besides its caption."""
    validation_share: float = Field(0.05, ge=0, lt=1)
    test_share: float = Field(0, ge=0, lt=1)
    """Of the groups whose source gives no split."""
    captions: int = Field(100_000, ge=0)
    """The size of the subset for stage 1."""
    audit_size: int = Field(20, ge=0)
    """Samples from each source."""
    workers: int | None = Field(None, ge=1)
    seed: int = 0
