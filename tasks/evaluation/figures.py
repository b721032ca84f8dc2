"""Plots like the paper's Figures 2B and 3B to 3D, accuracy against the field budget, and confusion matrices."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

import numpy as np

from slideseek.tasks.cohort import safe_name
from slideseek.tasks.evaluation.metrics import Metric
from slideseek.tasks.evaluation.scoring import Scored
from slideseek.tasks.evaluation.walks import POWERS
from slideseek.tasks.reports.plots import BLUE, panels, short

_MOST_PANELS, _MOST_CLASSES = 24, 30
_BUDGET = re.compile(r"(.*) at \d+ fields$")


def draw_figures(folder: Path, metrics: list[Metric], scored: dict[str, list[Scored]]) -> list[Path]:
    folder.mkdir(exist_ok=True)
    walks = {
        model: found
        for model, items in scored.items()
        if (found := [i.prediction.walk for i in items if i.prediction.walk])
    }
    return [
        *_scores(folder, metrics),
        *_fields(folder, walks),
        *_budgets(folder, metrics, scored),
        *_confusions(folder, scored),
    ]


def _errors(metrics: list[Metric]) -> list[list[float]]:
    return [[max(0, m.value - m.ci_low) for m in metrics], [max(0, m.ci_high - m.value) for m in metrics]]


def _scores(folder: Path, metrics: list[Metric]) -> Iterator[Path]:
    charts = defaultdict(list)
    for metric in metrics:
        if metric.metric in ("accuracy", "meteor", "top1", "top3") and not metric.subset.endswith(("val", "test-tiny")):
            charts[
                f"{metric.benchmark}{'' if metric.subset == 'all' else ', ' + metric.subset}: {metric.metric}"
            ].append(metric)
    shown = list(charts.items())[:_MOST_PANELS]
    with panels(folder / "scores.png", len(shown), 5.6, 1 + 0.3 * max(map(len, charts.values()))) as all_axes:
        for axes, (title, bars) in zip(all_axes, shown, strict=True):
            axes.barh(range(len(bars)), [m.value for m in bars], xerr=_errors(bars), color=BLUE, capsize=2)
            axes.set_yticks(range(len(bars)), [f"{short(m.model, 44)}  {m.value:.2f}" for m in bars])
            axes.set(title=short(title, 60), xlim=(0, 1.02), ylim=(len(bars) - 0.4, -0.6))
    yield folder / "scores.png"


def _fields(folder: Path, walks: dict[str, list[dict[str, int]]]) -> Iterator[Path]:
    if shown := [(model, found) for model, found in walks.items() if not _BUDGET.match(model)][:_MOST_PANELS]:
        with panels(folder / "fields.png", len(shown), 5, 2.6) as all_axes:
            for axes, (model, found) in zip(all_axes, shown, strict=True):
                counts = [
                    [sum(walk[p] for p in POWERS) for walk in found],
                    *([walk[p] for walk in found] for p in POWERS),
                ]
                axes.boxplot(counts, tick_labels=["all", *(f"{power} power" for power in POWERS)])
                axes.set(title=short(model, 60), ylabel="Fields a slide", ylim=(0, None))
        yield folder / "fields.png"


def _budgets(folder: Path, metrics: list[Metric], scored: dict[str, list[Scored]]) -> Iterator[Path]:
    series = {match[1] for model in scored if (match := _BUDGET.match(model))}
    curves = defaultdict(list)
    for metric in metrics:
        name = _BUDGET.sub(r"\1", metric.model)
        if name in series and (metric.subset, metric.metric) == ("all", "top1"):
            walks = [i.prediction.walk for i in scored[metric.model] if i.prediction.benchmark == metric.benchmark]
            curves[f"{name}, {metric.benchmark}"].append(
                (mean(sum(w.get(p, 0) for p in POWERS) for w in walks), metric)
            )
    if curves:
        with panels(folder / "budget.png", 1, 6, 3.4) as (axes,):
            for name, points in curves.items():
                fields, found = map(list, zip(*sorted(points, key=lambda point: point[0]), strict=True))
                axes.errorbar(
                    fields, [m.value for m in found], _errors(found), marker="o", capsize=3, label=short(name, 60)
                )
            axes.set(xlabel="Mean fields viewed", ylabel="Primary diagnosis right", xlim=(0, None), ylim=(0, 1.03))
            axes.legend(loc="lower right")
        yield folder / "budget.png"


def _confusions(folder: Path, scored: dict[str, list[Scored]]) -> Iterator[Path]:
    for model, items in scored.items():
        by_benchmark: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
        for item in (item for item in items if item.prediction.kind == "choice"):
            options = item.prediction.options
            by_benchmark[item.prediction.benchmark][
                options[item.prediction.answer], options.get(item.given or "", "no answer")
            ] += 1
        for benchmark, counts in by_benchmark.items():
            truths = sorted({truth for truth, _ in counts})
            answers = truths + sorted({given for _, given in counts} - set(truths))
            if len(answers) <= _MOST_CLASSES:
                path = folder / f"{safe_name(f'confusion, {benchmark}, {model}')}.png"
                matrix = np.array([[counts[truth, given] for given in answers] for truth in truths])
                with panels(path, 1, 3.6 + 0.4 * len(answers), 2.6 + 0.35 * len(truths)) as (axes,):
                    shares = matrix / matrix.sum(axis=1, keepdims=True)
                    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
                    for row, column in np.argwhere(matrix):
                        axes.text(
                            column,
                            row,
                            matrix[row, column],
                            ha="center",
                            va="center",
                            c="w" if shares[row, column] > 0.5 else "k",
                        )
                    axes.set_xticks(range(len(answers)), map(short, answers), rotation=40, ha="right")
                    axes.set_yticks(range(len(truths)), map(short, truths))
                    axes.set(title=short(f"{model}, {benchmark}", 50), xlabel="Answer", ylabel="Truth")
                yield path
