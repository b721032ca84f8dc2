"""metrics.csv and comparisons.csv."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from slideseek.configs.errors import InputError
from slideseek.configs.evaluation import ScoreSettings
from slideseek.data_catalog.benchmark_entries import benchmark_catalog
from slideseek.tasks.evaluation.scoring import Scored
from slideseek.tasks.evaluation.statistics import Numbers, Resampler, holm

_Key = tuple[str, str]  # an item's id and subset
_Items = dict[_Key, Scored]


@dataclass(frozen=True)
class Metric:
    model: str
    benchmark: str
    subset: str
    metric: str
    value: float
    ci_low: float
    ci_high: float
    n: int
    unparsed: int
    failed: int
    expected: int | None
    grader: str


@dataclass
class Comparison:
    """`difference` is a less b, on the items that both have. Holm's family is all pairs in this subset and metric."""

    model_a: str
    model_b: str
    benchmark: str
    subset: str
    metric: str
    difference: float
    p_value: float
    n: int
    p_holm: float = 1.0


def tabulate(
    scored: dict[str, list[Scored]], methods: dict[str, str], settings: ScoreSettings
) -> tuple[list[Metric], list[Comparison]]:
    """Items are taken in order of id, so the order in which they finished changes nothing."""
    cells: dict[tuple[str, str, str], dict[str, _Items]] = defaultdict(lambda: defaultdict(dict))
    for model, items in scored.items():
        for key, item in _by_key(items):
            given = item.prediction
            for subset in {"all", given.subset or "all", *given.pools}:
                cells[given.benchmark, subset, given.kind][model][key] = item
    metrics, comparisons = [], []
    for (benchmark, subset, _), by_model in sorted(
        cells.items(), key=lambda cell: (cell[0][0], cell[0][1] != "all", cell[0][1:])
    ):
        entry, cell = benchmark_catalog().get(benchmark), _Cell(by_model, settings)
        for name in cell.metric_names():
            for model, (value, low, high) in cell.estimates(name):
                items = list(by_model[model].values())
                counts = len(items), sum(item.unparsed for item in items), sum(item.failed for item in items)
                expected = entry.expected.get(subset) if entry else None
                metrics.append(
                    Metric(model, benchmark, subset, name, value, low, high, *counts, expected, methods[name])
                )
            family = [Comparison(a, b, benchmark, subset, name, *test) for (a, b), test in cell.tests(name)]
            for comparison, adjusted in zip(family, holm([c.p_value for c in family]) if family else [], strict=True):
                comparison.p_holm = adjusted
            comparisons += family
    return metrics, comparisons


def _by_key(items: list[Scored]) -> list[tuple[_Key, Scored]]:
    return sorted(
        (((item.prediction.id, item.prediction.subset or ""), item) for item in items), key=lambda pair: pair[0]
    )


def _truth(item: Scored) -> str:
    return item.prediction.options.get(item.prediction.answer, item.prediction.answer)


class _Cell:
    """One subset of one benchmark. Models that have the same items are resampled together."""

    def __init__(self, by_model: dict[str, _Items], settings: ScoreSettings) -> None:
        self._by_model, self._settings = by_model, settings
        self._everything: _Items = {}
        for items in by_model.values():
            for key, item in items.items():
                if _truth(self._everything.setdefault(key, item)) != _truth(item):
                    raise InputError(f"the files disagree on the right answer of {key[0]}, so they cannot be compared")
        self._keys = {model: tuple(items) for model, items in by_model.items()}

    def metric_names(self) -> list[str]:
        items = list(self._everything.values())
        names, classes = list(items[0].scores), set(map(_truth, items))
        # Balancing means something only where answers are classes that recur.
        recurring = (
            2 * len(classes) <= len(items) or len({frozenset(i.prediction.options.values()) for i in items}) == 1
        )
        return [*names, "balanced_accuracy"] if "accuracy" in names and recurring else names

    def _resampler(self, keys: tuple[_Key, ...], metric: str) -> Resampler:
        items = [self._everything[key] for key in keys]
        groups = [item.prediction.group or key for key, item in zip(keys, items, strict=True)]
        classes = list(map(_truth, items)) if metric == "balanced_accuracy" else None
        return Resampler(groups, classes, self._settings.replicates, self._settings.seed)

    def _scores(self, model: str, keys: tuple[_Key, ...], metric: str) -> Numbers:
        items, name = self._by_model[model], metric.removeprefix("balanced_")
        return np.array([items[key].scores[name] for key in keys])

    def estimates(self, metric: str) -> Iterator[tuple[str, list[float]]]:
        alike = defaultdict(list)
        for model, keys in self._keys.items():
            alike[keys].append(model)
        for keys, models in alike.items():
            resampler, scores = self._resampler(keys, metric), np.array([self._scores(m, keys, metric) for m in models])
            yield from zip(
                models, np.column_stack([resampler.values(scores), resampler.intervals(scores)]).tolist(), strict=True
            )

    def tests(self, metric: str) -> Iterator[tuple[tuple[str, str], tuple[float, float, int]]]:
        distinct = {keys: number for number, keys in enumerate(set(self._keys.values()))}
        kind, by_kinds = {model: distinct[keys] for model, keys in self._keys.items()}, defaultdict(list)
        for first, second in combinations(self._keys, 2):
            by_kinds[kind[first], kind[second]].append((first, second))
        for pairs in by_kinds.values():
            if keys := tuple(key for key in self._keys[pairs[0][0]] if key in self._by_model[pairs[0][1]]):
                scores = {
                    model: self._scores(model, keys, metric) for model in {name for pair in pairs for name in pair}
                }
                resampler, differences = (
                    self._resampler(keys, metric),
                    np.array([scores[a] - scores[b] for a, b in pairs]),
                )
                for pair, *test in zip(
                    pairs, resampler.values(differences).tolist(), resampler.p_values(differences).tolist(), strict=True
                ):
                    yield pair, (test[0], test[1], len(keys))
