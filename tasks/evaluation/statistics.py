"""Bootstrap intervals and paired permutation tests, by group.

A metric is the mean over classes of the mean score within each. With one class that is the plain mean.
"""

import math
from collections.abc import Hashable, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[Any]
_CELLS_AT_ONCE = 4_000_000


def _numbered(labels: Sequence[Hashable]) -> Numbers:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels])


class Resampler:
    """For one list of items. `scores` are always (models, items), and every model meets the same draws."""

    def __init__(
        self, groups: Sequence[Hashable], classes: Sequence[Hashable] | None, replicates: int, seed: int
    ) -> None:
        self._groups, self._seed = _numbered(groups), seed
        self._classes = np.zeros(len(groups), int) if classes is None else _numbered(classes)
        self._shape = (int(self._groups.max()) + 1, int(self._classes.max()) + 1)
        self._weights = 1 / (np.bincount(self._classes)[self._classes] * self._shape[1])
        step = max(1, _CELLS_AT_ONCE // self._shape[0])
        self._blocks = [min(step, replicates - start) for start in range(0, replicates, step)]

    def values(self, scores: Numbers) -> Numbers:
        sums = self._table(scores).sum(axis=0) / np.bincount(self._classes)
        means: Numbers = sums.mean(axis=-1)
        return means

    def _table(self, scores: Numbers) -> Numbers:
        """Return sums as (groups, models, classes)."""
        cells, size = self._groups * self._shape[1] + self._classes, self._shape[0] * self._shape[1]
        return np.stack([np.bincount(cells, row, size).reshape(self._shape) for row in scores], axis=1)

    def intervals(self, scores: Numbers) -> Numbers:
        """Return (models, 2): 95% percentile intervals. A class that a replicate lacks is left out of its mean."""
        rng, count = np.random.default_rng([self._seed, 0]), self._shape[0]
        table, replicates = self._table(np.vstack([np.ones(len(self._groups)), scores])), []
        for block in self._blocks:
            picks = rng.integers(count, size=(block, count)) + count * np.arange(block)[:, None]
            times = np.bincount(picks.ravel(), minlength=block * count).reshape(block, count)
            sums = np.tensordot(times.astype(float), table, 1)
            means = sums[:, 1:] / np.maximum(sums[:, :1], 1)
            replicates.append(means.sum(axis=-1) / (sums[:, :1] > 0).sum(axis=-1))
        bounds: Numbers = np.percentile(np.concatenate(replicates), [2.5, 97.5], axis=0).T
        return bounds

    def p_values(self, differences: Numbers) -> Numbers:
        """Two-sided, swapping the two models within each group. Ties count and one is added, so 0 < p <= 1."""
        rng, count = np.random.default_rng([self._seed, 1]), self._shape[0]
        by_group = np.stack([np.bincount(self._groups, row * self._weights, count) for row in differences], axis=1)
        observed = np.abs(by_group.sum(axis=0)) - 1e-12
        signs = (rng.integers(2, size=(block, count), dtype=np.int8) * 2.0 - 1 for block in self._blocks)
        as_extreme = sum((np.abs(swaps @ by_group) >= observed).sum(axis=0) for swaps in signs)
        p_values: Numbers = (np.asarray(as_extreme) + 1) / (sum(self._blocks) + 1)
        return p_values


def wilson(hits: int, total: int) -> tuple[float, float]:
    """Return the 95% interval of a share. Unlike the bootstrap's, it keeps its width when every case is a hit."""
    if not total:
        return 0.0, 1.0
    z = NormalDist().inv_cdf(0.975)
    middle, half = hits + z**2 / 2, z * math.sqrt(hits * (total - hits) / total + z**2 / 4)
    return max(0.0, (middle - half) / (total + z**2)), min(1.0, (middle + half) / (total + z**2))


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(1, np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1)))
    return list(adjusted.tolist())
