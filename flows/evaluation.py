"""The evaluation flow."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from itertools import product
from pathlib import Path
from statistics import mean
from typing import Any

from slideseek.configs.evaluation import EvaluateSettings
from slideseek.configs.models import ModelSettings, ModelUse
from slideseek.configs.screening import ScreenSettings
from slideseek.flows.fan_out import as_task, side_by_side
from slideseek.flows.launch import deliver, embedded_flow
from slideseek.flows.model_actors import hosted_models
from slideseek.flows.model_scores import remember_evaluation
from slideseek.flows.preflight import check_evaluation
from slideseek.flows.registry import localised
from slideseek.flows.scoring import score_predictions
from slideseek.flows.screening import screen_cohort
from slideseek.flows.services import ray_cluster
from slideseek.flows.tracking import tracked
from slideseek.tasks.cohort import safe_name
from slideseek.tasks.evaluation.asking import Showing, ask_item, prediction_for
from slideseek.tasks.evaluation.benchmarks import Benchmark
from slideseek.tasks.evaluation.metrics import Metric
from slideseek.tasks.evaluation.model_names import named_models, plain_name
from slideseek.tasks.evaluation.paper_tables import cell_text
from slideseek.tasks.evaluation.predictions import Prediction, read_predictions, write_predictions
from slideseek.tasks.evaluation.report import Scores
from slideseek.tasks.evaluation.statistics import wilson
from slideseek.tasks.evaluation.walks import POWERS, outcome_of
from slideseek.tasks.progress import Progress, tell
from slideseek.tasks.reports.folder import ResultsFolder, locked_output

_Answers = Iterator[tuple[str, list[Prediction]]]  # what to add to the model's name, and the predictions


@embedded_flow
def evaluate(
    benchmarks: str | Path | Sequence[str | Path],
    out: str | Path,
    data: str | Path | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> Scores:
    """Run models on benchmarks and score them. A rerun makes only the calls that have no reply yet."""
    chosen, loaded = check_evaluation(benchmarks, data, config, **settings)
    models = {name: localised(model) for name, model in named_models(chosen).items()}
    for benchmark in loaded:
        if benchmark.missing:
            tell(f"{benchmark.name}: {benchmark.missing} are left out, because their files are missing")
    root = Path(out).expanduser().absolute()
    with locked_output(root) as state, tracked("evaluate", chosen) as run, ray_cluster():
        predictions: dict[str, list[Prediction]] = defaultdict(list)
        for name, model in models.items():
            for answers in (
                _through_slideseek(name, model, loaded, chosen, root),
                _directly(name, model, loaded, chosen, state),
            ):
                for condition, found in answers:
                    label = f"{name}, {condition}" if condition else name
                    predictions[label] += found
                    _save(root / "predictions" / f"{safe_name(label)}.jsonl", predictions[label])
        scores = score_predictions(predictions, root, state, chosen, run)
        run.artifact(root / "predictions", "predictions")
        for name, model in models.items():
            _remember(name, model, scores)
        return deliver(scores, scores.failure)


def _save(file: Path, fresh: list[Prediction]) -> None:
    """An earlier run's predictions for other benchmarks stay in the file."""
    replaced = {prediction.benchmark for prediction in fresh}
    earlier = read_predictions(file) if file.exists() else []
    write_predictions(file, [prediction for prediction in earlier if prediction.benchmark not in replaced] + fresh)


def _directly(
    name: str, model: ModelSettings, benchmarks: list[Benchmark], settings: EvaluateSettings, state: Path
) -> _Answers:
    runs: list[tuple[Benchmark, Showing, str]] = []
    for benchmark in benchmarks:
        runs += (
            [(benchmark, "images", "annotated fields" if benchmark.slides else "")] if benchmark.ask_directly else []
        )
        runs += [(benchmark, "no-image", "no image")] if "no-image" in settings.controls else []
        runs += (
            [(benchmark, "thumbnail", "thumbnail")]
            if "thumbnail" in settings.controls and benchmark.items[0].slide
            else []
        )
    if not runs:
        return
    width = 2 * (settings.limits.concurrency if model.base_url else model.batch_size)
    with hosted_models({"model": model}, settings.limits, state / "replies.sqlite", width) as hosted:
        for benchmark, showing, condition in runs:

            def ask_all(benchmark: Benchmark = benchmark, showing: Showing = showing) -> list[Prediction]:
                answers = side_by_side(
                    lambda item: ask_item(hosted.call, benchmark.name, item, showing, settings.seed),
                    benchmark.items,
                    width,
                )
                return sorted(
                    Progress(f"{name} on {benchmark.name}", len(benchmark.items)).over(answers), key=lambda p: p.id
                )

            yield condition, as_task("ask", ask_all)


def _through_slideseek(
    name: str, model: ModelSettings, benchmarks: list[Benchmark], settings: EvaluateSettings, root: Path
) -> _Answers:
    shared: dict[str, Any] = settings.model_dump(include=set(ModelUse.model_fields)) | {"model": name}
    shared["models"] |= {name: model.model_dump()}

    def screened(benchmark: Benchmark, condition: str, **changes: Any) -> tuple[str, list[Prediction]]:
        folder = ResultsFolder(root / "screening" / safe_name(f"{benchmark.name}, {name}, {condition}"))
        summary = screen_cohort(benchmark.slides, folder, ScreenSettings.checked(settings.screening | shared | changes))
        lines, found = {line.id: line for line in summary.lines}, []
        for item in benchmark.items:
            result = folder.result(item.id) if lines[item.id].saved else None
            outcome = outcome_of(result, item) if result else {"response": None, "error": lines[item.id].reason}
            found.append(prediction_for(benchmark.name, item, **outcome))
        return condition, found

    for benchmark in (benchmark for benchmark in benchmarks if benchmark.slides):
        viewed: list[int] = []
        for pair in product(settings.supervisors or ["builtin"], settings.explorers or ["builtin"]):
            agents = {
                role: agent for role, agent in zip(("supervisor", "explorer"), pair, strict=True) if agent != "builtin"
            }
            described = " and ".join(f"{role} {plain_name(agent)}" for role, agent in agents.items())
            condition, found = screened(benchmark, f"SlideSeek with {described}" if agents else "SlideSeek", **agents)
            viewed = viewed or [sum(prediction.walk.get(power, 0) for power in POWERS) for prediction in found]
            yield condition, found
        for budget in settings.budgets:
            yield screened(benchmark, f"SlideSeek at {budget} fields", max_fields=budget)
        if "random" in settings.controls:
            yield screened(benchmark, "random fields", random_walk=True, max_fields=max(1, round(mean(viewed))))


def _with_width(metric: Metric) -> Metric:
    """The bootstrap gives a perfect score an interval of no width, which a report's reader would take for certainty."""
    if metric.metric == "meteor" or metric.ci_low < metric.ci_high:
        return metric
    low, high = wilson(round(metric.value * metric.n), metric.n)
    return replace(metric, ci_low=low, ci_high=high)


def _remember(name: str, model: ModelSettings, scores: Scores) -> None:
    parts = [
        f"{m.benchmark} {m.metric} {cell_text(_with_width(m))}, n = {m.n}"
        for m in scores.metrics
        if m.model in (name, f"{name}, SlideSeek")
        and m.subset == "all"
        and m.metric in ("accuracy", "top1", "meteor")
        and not m.failed
    ]
    if parts:
        remember_evaluation(model, f"Its latest evaluation, on {date.today()}: {'; '.join(parts)}.")
