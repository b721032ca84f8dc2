"""Surveys and explorers as Ray tasks. Only workers open slides, so a reader that crashes takes nothing else down."""

import faulthandler
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cv2
import ray
from ray.exceptions import RayError

from slideseek.configs.screening import ScreenSettings
from slideseek.flows.model_actors import fetch
from slideseek.flows.places import Places
from slideseek.models.gateway import Call
from slideseek.tasks.agents.chart import Chart, Source, chart_slide
from slideseek.tasks.agents.explorers import Assignment, Briefing, Exploration, run_explorer
from slideseek.tasks.screening import WorkerLostError

_RETRIES = 2  # after a worker or its node dies; replies already paid for come from the store


@contextmanager
def _watchdog(seconds: float) -> Iterator[None]:
    """End this worker if the block hangs. It works even when native code holds the GIL."""
    cv2.setNumThreads(0)  # workers already run side by side
    faulthandler.dump_traceback_later(seconds, exit=True, file=sys.__stderr__ or sys.stderr)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def _chart(source: Source, settings: ScreenSettings) -> Chart:
    with _watchdog(settings.reader_timeout_s):
        return chart_slide(source, settings)


def _explore(briefing: Briefing, assignment: Assignment, call: Call) -> Exploration:
    exploration = run_explorer(briefing, assignment, call, partial(_watchdog, briefing.settings.reader_timeout_s))
    exploration.ledger.trace[-1]["node"] = ray.get_runtime_context().get_node_id()
    return exploration


# This share leaves a remainder of a node's CPUs, so that surveys do not keep explorers from starting.
_chart_task = ray.remote(num_cpus=0.7, max_retries=_RETRIES)(_chart)
# An explorer mostly waits for a model, so the driver caps how many there are, and not the CPU count.
_explore_task = ray.remote(num_cpus=0.01, max_retries=_RETRIES, scheduling_strategy="SPREAD")(_explore)


@dataclass(frozen=True)
class RayRuntime:
    call: Call
    on_fields: Callable[[int], None]
    places: Places
    slide_started: float = 0.0

    def for_next_slide(self) -> "RayRuntime":
        return replace(self, slide_started=time.monotonic())

    def chart(self, source: Source, settings: ScreenSettings) -> Chart:
        chart: Chart = _from_worker(_chart_task.remote(source, settings))
        return chart

    def explore(self, briefing: Briefing, assignments: list[Assignment]) -> list[Exploration]:
        shared = ray.put(briefing)

        def run(assignment: Assignment) -> Exploration:
            with self.places.taken(self.slide_started):
                exploration: Exploration = _from_worker(_explore_task.remote(shared, assignment, self.call))
            self.on_fields(len(exploration.fields))
            return exploration

        with ThreadPoolExecutor(briefing.settings.explorers) as pool:
            return list(pool.map(run, assignments))


def _from_worker(reference: Any) -> Any:
    try:
        return fetch(reference)
    except RayError as error:
        raise WorkerLostError(
            f"the worker reading this slide crashed, hung or was killed {1 + _RETRIES} times ({type(error).__name__})"
        ) from None
