"""The training flow."""

import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from slideseek.configs.errors import InputError
from slideseek.configs.training import TrainSettings
from slideseek.flows.fan_out import as_task
from slideseek.flows.launch import deliver, embedded_flow
from slideseek.flows.registry import register
from slideseek.flows.tracking import Run, tracked
from slideseek.models.identity import digest_of
from slideseek.models.pathchat.assembly import assemble_processor
from slideseek.tasks.dataset import read_samples
from slideseek.tasks.files import write_atomically
from slideseek.tasks.progress import Progress, tell
from slideseek.tasks.reports.folder import locked_output
from slideseek.tasks.training.estimate import StageEstimate, estimate
from slideseek.tasks.training.job import TrainJob
from slideseek.tasks.training.launching import devices_per_node, read_log, run_ranks
from slideseek.tasks.training.preparation import DataSummary, Prepared, prepare
from slideseek.tasks.training.verification import verify

_RECORD = "training.json"


@dataclass(frozen=True)
class TrainSummary:
    data: DataSummary
    model: Path | None = None
    address: str | None = None  # in MLflow's registry
    was_up_to_date: bool = False
    estimates: list[StageEstimate] = field(default_factory=list)


@embedded_flow
def train(
    dataset: str | Path,
    out: str | Path,
    profile: str = "tiny",
    config: str | Path | None = None,
    images: str | Path | None = None,
    dry_run: bool = False,
    **settings: Any,
) -> TrainSummary:
    """Train PathChat+ on a curated data set or LLaVA-style JSON. `images` is the folder of the JSON's images."""
    chosen, root = TrainSettings.from_profile(profile, config, **settings), Path(out).expanduser().absolute()
    with locked_output(root), tracked("dry run" if dry_run else "train", chosen) as run:
        processor, job = assemble_processor(chosen.model), TrainJob(settings=chosen, out=root, key="")
        samples = read_samples(Path(dataset), Path(images) if images else None)
        data = as_task("prepare", lambda: prepare(samples, processor, chosen, job.prepared, root / "left_out.csv"))
        run.parameters({"dataset_hash": data.hash} | {f"samples_{name}": count for name, count in data.counts.items()})
        tell("Samples: " + ", ".join(f"{count:,} {name}" for name, count in data.counts.items()))
        job.key = digest_of(chosen.recipe(), data.hash)
        _check_stages(job)
        if dry_run:
            return deliver(
                TrainSummary(data, estimates=estimate(job, processor, devices_per_node(chosen) * chosen.nodes))
            )
        model, record = root / "model", _record_in(root / "model")
        if not (up_to_date := record.get("key") == job.key):
            as_task("train-stages", lambda: _train(job, run))
            run.metrics({"reload_difference": as_task("verify", lambda: verify(job))})
            record = {"key": job.key, "data": asdict(data), "recipe": chosen.recipe()}
            _install(job, record)
        registration = root / ".slideseek" / f"registered-{job.key}"
        if not registration.exists() and (
            address := register(run, model, chosen.register_as, {"dataset_hash": data.hash})
        ):
            write_atomically(registration, address.encode())
        return deliver(
            TrainSummary(data, model, registration.read_text() if registration.exists() else None, up_to_date)
        )


def _check_stages(job: TrainJob) -> None:
    if not (job.settings.stage1.epochs or job.settings.stage2.epochs):
        raise InputError("both stages have 0 epochs, so there is nothing to train")
    if job.settings.stage1.epochs and not len(Prepared(job.prepared, job.settings).rows_for(1, held_out=False)):
        raise InputError("the data has no captions for stage 1; add some, or set `stage1: {epochs: 0}`")


def _record_in(model: Path) -> dict[str, Any]:
    record: dict[str, Any] = json.loads((model / _RECORD).read_bytes()) if (model / _RECORD).exists() else {}
    return record


def _train(job: TrainJob, run: Run) -> None:
    job.work.mkdir(exist_ok=True)
    earlier = read_log(job)
    if earlier:
        tell(f"Resuming after step {earlier[-1]['step']} of stage {earlier[-1]['stage']}")

    def track(record: dict[str, Any]) -> None:
        curves = {name: value for name, value in record.items() if name not in ("stage", "step", "steps")}
        run.metrics({f"stage{record['stage']}_{name}": value for name, value in curves.items()}, record["step"])

    for record in earlier:  # so that this attempt's run has the whole curves
        track(record)
    with Progress("Training", None) as progress:
        for record in run_ranks(job):
            track(record)
            progress.total = record["steps"]
            note = f"stage {record['stage']}, loss {record['loss']:.3f}, {record['samples_per_second']:.1f} samples/s"
            progress.advance(record["step"] - progress.done, note)


def _install(job: TrainJob, record: dict[str, Any]) -> None:
    """An earlier model in the folder is moved aside, never deleted."""
    model = job.out / "model"
    (job.candidate / _RECORD).write_text(json.dumps(record, indent=1))
    if model.exists():
        (job.out / "superseded").mkdir(exist_ok=True)
        model.rename(job.out / "superseded" / f"model-{model.stat().st_mtime_ns}")
    shutil.copy(job.log, job.out / job.log.name)
    job.candidate.rename(model)
    shutil.rmtree(job.work)
