"""One training stage, as every rank runs it."""

import json
import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
import torch.distributed as distributed
from numpy.typing import NDArray

from slideseek.configs.errors import SlideSeekError
from slideseek.tasks.training.batches import learning_rate_factor, pack, plan_steps
from slideseek.tasks.training.checkpoints import resume, save_checkpoint
from slideseek.tasks.training.engine import Engine
from slideseek.tasks.training.features import Loaded, PackBuilder
from slideseek.tasks.training.job import TrainJob
from slideseek.tasks.training.packed import Pack
from slideseek.tasks.training.preparation import Prepared


class Stage:
    def __init__(self, job: TrainJob, number: int, data: Prepared, engine: Engine, builder: PackBuilder) -> None:
        self._job, self._number, self._data, self._engine, self._builder = job, number, data, engine, builder
        self._rank, self._ranks = distributed.get_rank(), distributed.get_world_size()
        self._answer_tokens = data.column("answer_tokens")

    def run(self) -> None:
        settings, stage, engine = self._job.settings, self._job.stage(self._number), self._engine
        steps = plan_steps(self._data.rows_for(self._number, held_out=False), stage, self._ranks, settings.seed)
        folder = self._job.work / f"stage{self._number}"
        done, saved = resume(engine.deepspeed, folder), time.monotonic()
        validate_every = math.ceil(len(steps) / settings.validations_per_stage)
        with ThreadPoolExecutor(1) as loader:
            ahead = loader.submit(self._load, steps[done])
            for step in range(done, len(steps)):
                started, rows, loaded = time.monotonic(), steps[step], ahead.result()
                if step + 1 < len(steps):
                    ahead = loader.submit(self._load, steps[step + 1])
                torch.manual_seed(hash((settings.seed, self._number, step, self._rank)) % 2**63)  # for any dropout
                rate = learning_rate_factor(step, len(steps), stage.warmup_ratio)
                loss = engine.step(self._packs(loaded), len(loaded), int(self._answer_tokens[rows].sum()), rate)
                if not math.isfinite(loss):
                    raise SlideSeekError(f"the loss became {loss} at step {step + 1} of stage {self._number}")
                seconds = time.monotonic() - started
                record = {"loss": loss, "learning_rate": stage.learning_rate * rate}
                record |= {
                    "samples_per_second": len(rows) / seconds,
                    "tokens_per_second": self._data.lengths[rows].sum() / seconds,
                }
                if (step + 1) % validate_every == 0 or step + 1 == len(steps):
                    record |= self._validate()
                self._log({"stage": self._number, "step": step + 1, "steps": len(steps), **record})
                if step + 1 < len(steps) and self._agree(time.monotonic() - saved >= 60 * settings.checkpoint_minutes):
                    save_checkpoint(engine.deepspeed, folder, step + 1)
                    saved = time.monotonic()

    def _load(self, rows: NDArray[Any]) -> list[Loaded]:
        budget = self._job.settings.pack_tokens if self._engine.module.can_pack else 1
        return [
            self._builder.load(numbers)
            for numbers in pack(rows.tolist(), self._data.lengths, self._ranks, budget)[self._rank]
        ]

    def _packs(self, loaded: list[Loaded]) -> Iterator[tuple[Pack, float]]:
        return ((self._builder.build(part), float(bool(part.rows))) for part in loaded)

    def _validate(self) -> dict[str, float]:
        rows = self._data.rows_for(self._number, held_out=True)
        if not len(rows):
            return {}
        total = torch.zeros((), device=self._engine.deepspeed.device)
        for start in range(0, len(rows), 64):
            for packed, weight in self._packs(self._load(rows[start : start + 64])):
                total += self._engine.losses(packed).sum() * weight
        distributed.all_reduce(total)
        return {"validation_loss": float(total) / int(self._answer_tokens[rows].sum())}

    def _agree(self, wish: bool) -> bool:
        """Ranks' clocks differ, so rank 0 decides."""
        decision = torch.tensor(int(wish), device=self._engine.deepspeed.device)
        distributed.broadcast(decision, 0)
        return bool(decision)

    def _log(self, record: dict[str, Any]) -> None:
        if self._rank == 0:
            with self._job.log.open("a") as log:
                log.write(json.dumps(record) + "\n")
