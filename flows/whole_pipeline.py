"""Curation, training, evaluation and screening as one flow, under one MLflow run."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from slideseek.configs.pipeline import PipelineSettings
from slideseek.flows.cohort_run import CohortSummary
from slideseek.flows.curation import curate
from slideseek.flows.evaluation import evaluate
from slideseek.flows.launch import FailedItemsError, deliver, embedded_flow
from slideseek.flows.preflight import check_pipeline
from slideseek.flows.screening import screen
from slideseek.flows.services import ray_cluster
from slideseek.flows.tracking import tracked
from slideseek.flows.training import TrainSummary, train
from slideseek.tasks.evaluation.report import Scores
from slideseek.tasks.progress import tell


@dataclass
class PipelineSummary:
    dataset: dict[str, Any]
    training: TrainSummary
    scores: Scores
    cohort: CohortSummary | None = None  # None when the model was not promoted


@embedded_flow
def pipeline(config: str | Path, out: str | Path) -> PipelineSummary:
    """Paths in the config file are relative to it. Each stage skips whatever is up to date."""
    file, root = Path(config).expanduser().absolute(), Path(out).expanduser().absolute()
    settings = check_pipeline(file)
    stages: dict[str, Any] = settings.model_dump()
    with contextlib.chdir(file.parent), tracked("pipeline", settings) as run, ray_cluster():
        tell("Stage 1 of 4: curation")
        dataset = curate(out=root / "dataset", **stages["curate"])
        run.tag("dataset_version", dataset["version"])
        tell("Stage 2 of 4: training")
        training = train(root / "dataset", root / "training", **stages["train"])
        run.tag("model", training.address or str(training.model))
        tell("Stage 3 of 4: evaluation")
        scores = evaluate(out=root / "evaluation", **stages["evaluate"] | {"model": str(training.model)})
        summary = PipelineSummary(dataset, training, scores)
        run.artifact(root / "evaluation" / "metrics.csv")
        refusal = _refusal(scores, settings)
        run.tag("promoted", str(refusal is None))
        if refusal:
            return deliver(summary, refusal)
        tell("Stage 4 of 4: screening")
        failure = None
        try:
            summary.cohort = screen(out=root / "screening", **stages["screen"] | {"model": str(training.model)})
        except FailedItemsError as error:
            summary.cohort, failure = error.outcome, str(error)
        run.artifact(root / "screening" / "cohort.csv")
        run.tag("reports", str(root / "screening" / "index.html"))
        return deliver(summary, failure)


def _refusal(scores: Scores, settings: PipelineSettings) -> str | None:
    """Controls, such as the thumbnail alone, are meant to score low and do not count."""
    rule = settings.promote
    judged = [
        m
        for m in scores.metrics
        if (m.subset, m.metric) == ("all", rule.metric) and m.model.partition(", ")[2] in ("", "SlideSeek")
    ]
    if not judged:
        return f"the model was not promoted to screening: no benchmark gave the metric {rule.metric}"
    worst = min(judged, key=lambda metric: metric.value)
    if worst.value < rule.at_least:
        return (
            f"the model was not promoted to screening: its {rule.metric} on {worst.benchmark} is {worst.value:.3f}, "
            f"under {rule.at_least:g}"
        )
    return None
