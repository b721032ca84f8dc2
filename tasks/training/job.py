"""What the driver tells the ranks, and where a run keeps its files."""

from pathlib import Path

from pydantic import BaseModel

from slideseek.configs.training import StageSettings, TrainSettings
from slideseek.tasks.slides.discovery import RESULTS_MARKER


class TrainJob(BaseModel):
    settings: TrainSettings
    out: Path
    key: str  # a hash of the recipe and the data

    def stage(self, number: int) -> StageSettings:
        return self.settings.stage1 if number == 1 else self.settings.stage2

    @property
    def state(self) -> Path:
        return self.out / RESULTS_MARKER

    @property
    def prepared(self) -> Path:
        return self.state / "prepared.arrow"

    @property
    def work(self) -> Path:
        return self.state / f"training-{self.key}"

    @property
    def log(self) -> Path:
        return self.work / "losses.jsonl"

    @property
    def candidate(self) -> Path:
        """The trained model, until it has been reloaded and compared."""
        return self.work / "model"
