"""Which samples go in each step, and how they are packed. Every rank works the same plan out for itself."""

import heapq
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slideseek.configs.training import StageSettings


def plan_steps(rows: NDArray[Any], stage: StageSettings, ranks: int, seed: int) -> list[NDArray[Any]]:
    """The data position is a function of the step, so resuming needs nothing else."""
    epochs = [np.random.default_rng([seed, epoch]).permutation(rows) for epoch in range(math.ceil(stage.epochs))]
    order = np.concatenate([rows[:0], *epochs])[: math.ceil(stage.epochs * len(rows))]
    size = stage.global_batch(ranks)
    return [order[start : start + size] for start in range(0, len(order), size)]


def pack(rows: Sequence[int], lengths: NDArray[Any], ranks: int, budget: int) -> list[list[list[int]]]:
    """Return each rank's forward passes. All ranks get the same number, as ZeRO-3 needs, so some may be empty."""
    ordered = sorted(map(int, rows), key=lambda row: -lengths[row])
    passes = max(1, math.ceil(sum(min(budget, int(lengths[row])) for row in ordered) / budget / ranks))
    while True:
        packs: list[list[int]] = [[] for _ in range(passes * ranks)]
        emptiest = [(0, number) for number in range(len(packs))]
        for row in ordered:
            used, number = emptiest[0]
            if used and used + lengths[row] > budget:
                break
            packs[number].append(row)
            heapq.heapreplace(emptiest, (used + int(lengths[row]), number))
        else:
            return [packs[rank::ranks] for rank in range(ranks)]
        passes += 1


def learning_rate_factor(step: int, steps: int, warmup_ratio: float) -> float:
    """A linear rise, then a cosine fall to zero. Steps count from 0, and none is wasted at a rate of zero."""
    warmup = math.ceil(steps * warmup_ratio)
    if step < warmup:
        return (step + 1) / warmup
    return (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
