"""Scoring. It takes seconds, so it is a plain function that starts no Prefect server."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from slideseek.configs.errors import InputError
from slideseek.configs.evaluation import ScoreSettings
from slideseek.flows.registry import localised
from slideseek.flows.tracking import Run, tracked
from slideseek.tasks.evaluation.graders import by_judge, by_sheet, by_vocabulary
from slideseek.tasks.evaluation.predictions import Prediction, read_predictions
from slideseek.tasks.evaluation.report import Scores, score_and_report
from slideseek.tasks.reports.folder import locked_output


def score(
    predictions: str | Path | Sequence[str | Path], out: str | Path, config: str | Path | None = None, **settings: Any
) -> Scores:
    """Score JSON Lines files, each of which names its model by its stem."""
    chosen, root = ScoreSettings.load(config, **settings), Path(out).expanduser().absolute()
    given = map(Path, [predictions] if isinstance(predictions, str | Path) else predictions)
    files = [file for path in given for file in (sorted(path.glob("*.jsonl")) if path.is_dir() else [path])]
    if not files or len({file.stem for file in files}) < len(files):
        raise InputError("give one or more JSON Lines files, each with a name of its own")
    by_model = {file.stem: read_predictions(file) for file in files}
    with locked_output(root) as state, tracked("score", chosen) as run:
        return score_predictions(by_model, root, state, chosen, run)


def score_predictions(
    by_model: dict[str, list[Prediction]], root: Path, state: Path, settings: ScoreSettings, run: Run
) -> Scores:
    with ExitStack() as running:
        if settings.grades:
            grader = by_sheet(settings.grades)
        elif settings.judge:
            from slideseek.flows.model_actors import hosted_models
            from slideseek.flows.services import ray_cluster

            judge, width = localised(settings.resolve(settings.judge)), 2 * settings.limits.concurrency
            running.enter_context(ray_cluster())
            hosted = running.enter_context(
                hosted_models({"judge": judge}, settings.limits, state / "replies.sqlite", width)
            )
            grader = by_judge(judge.name, hosted.call, width)
        else:
            grader = by_vocabulary(settings.vocabulary)
        scores = score_and_report(by_model, root, settings, grader)
    run.metrics({f"{m.model}/{m.benchmark}/{m.metric}": m.value for m in scores.metrics if m.subset == "all"})
    for file in scores.files:
        run.artifact(file)
    run.artifact(root / "plots", "plots")
    return scores
