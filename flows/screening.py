"""The screening flow."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from slideseek.configs.errors import InputError
from slideseek.configs.screening import ScreenSettings
from slideseek.flows.cohort_run import CohortRun, CohortSummary
from slideseek.flows.fan_out import as_task, side_by_side
from slideseek.flows.launch import deliver, embedded_flow, is_scheduled
from slideseek.flows.model_actors import Models, hosted_models
from slideseek.flows.model_scores import latest_evaluation
from slideseek.flows.places import Places
from slideseek.flows.roles import resolved_roles
from slideseek.flows.screen_request import ScreenRequest
from slideseek.flows.services import ray_cluster
from slideseek.flows.tracking import Run, tracked
from slideseek.flows.workers import RayRuntime
from slideseek.tasks.agents.caller import PROMPTS
from slideseek.tasks.cohort import Entry
from slideseek.tasks.files import write_atomically
from slideseek.tasks.object_storage import is_url
from slideseek.tasks.plans import Plan, SlidePlan, plan_slide
from slideseek.tasks.progress import Progress, tell
from slideseek.tasks.reports.folder import ResultsFolder
from slideseek.tasks.reports.remote_folder import RemoteResultsFolder
from slideseek.tasks.screening import Job, Screener


@embedded_flow
def screen(
    inputs: str | Path | Sequence[str | Path],
    out: str | Path,
    config: str | Path | None = None,
    plan: bool = False,
    drop: Sequence[str] = (),
    continue_review: bool = False,
    **settings: Any,
) -> Any:
    """Screen slides, folders, cohort tables or a saved plan. `settings` are those of the config file.

    Returns a CohortSummary, or a Plan when `plan` is set.
    """
    request = ScreenRequest.of(inputs, config, settings)
    folder = RemoteResultsFolder(str(out)) if is_url(out) else ResultsFolder(Path(out).expanduser().absolute())
    if drop and not request.saved_plan:
        raise InputError("--drop needs a saved plan as the input")
    if plan:
        screener = _screener(request.settings)
        with folder.locked() as state, tracked("plan", request.settings) as run:
            return deliver(_plan(screener, request.entries, folder, state, run))
    summary = screen_cohort(request.entries, folder, request.settings, request.saved_plan, drop, continue_review)
    if is_scheduled():  # a command prints this itself
        tell(summary.in_words())
    return deliver(summary, _failure(summary, request.settings.failures_allowed))


def screen_cohort(
    entries: list[Entry],
    folder: ResultsFolder,
    settings: ScreenSettings,
    plan: Plan | None = None,
    drop: Sequence[str] = (),
    continuing: bool = False,
) -> CohortSummary:
    screener = _screener(settings)
    planned = plan.jobs(screener, drop) if plan else {}
    with folder.locked() as state, tracked("continued review" if continuing else "screen", settings) as run:
        run.artifact(PROMPTS.folder, "prompts")
        cohort = CohortRun(folder, screener, entries, run)
        jobs = cohort.triage(planned, continuing)
        try:
            if jobs:
                _screen_jobs(screener, jobs, cohort, state)
        finally:
            summary = cohort.publish()
        run.metrics({f"slides_{status}": count for status, count in summary.statuses.items()})
        run.artifact(folder.root / "cohort.csv")
        run.failed = bool(_failure(summary, settings.failures_allowed))
        return summary


def _screener(settings: ScreenSettings) -> Screener:
    screener = Screener(settings, resolved_roles(settings))
    screener.evaluation = latest_evaluation(screener.roles["model"]) if screener.roles else None
    return screener


def _screen_jobs(screener: Screener, jobs: list[Job], cohort: CohortRun, state: Path) -> None:
    with _workers(screener, state, "Screening", len(jobs)) as (runtime, models, progress):
        cohort.publish()

        def screen_one(job: Job) -> None:
            cohort.stopped = cohort.stopped or (models.stopped() if models else None)
            if cohort.stopped:
                return cohort.leave_pending(job.entry, cohort.stopped)
            earlier = cohort.folder.load(job.entry.id) if job.continues else None
            screened = as_task("screen-slide", lambda: screener.screen(job, runtime.for_next_slide(), earlier))
            saved = cohort.finish(job, screened)
            if models and saved and not screened.result.retry:
                models.forget(job.key)

        for _ in side_by_side(screen_one, jobs, _width(screener)):
            progress.advance()
        cohort.stopped = cohort.stopped or (models.stopped() if models else None)


def _plan(screener: Screener, entries: list[Entry], folder: ResultsFolder, state: Path, run: Run) -> Plan:
    with _workers(screener, state, "Planning", len(entries), load=bool(screener.settings.question)) as (
        runtime,
        _,
        progress,
    ):

        def plan_one(entry: Entry) -> SlidePlan:
            return as_task("plan-slide", lambda: plan_slide(screener, entry, runtime))

        slides = {slide.entry.id: slide for slide in progress.over(side_by_side(plan_one, entries, _width(screener)))}
    made = Plan(settings=screener.settings, slides=[slides[entry.id] for entry in entries])
    write_atomically(folder.root / "plan.json", made.model_dump_json(indent=1).encode())
    folder.share(folder.root / "plan.json")
    run.artifact(folder.root / "plan.json")
    return made


@contextmanager
def _workers(
    screener: Screener, state: Path, what: str, total: int, *, load: bool = True
) -> Iterator[tuple[RayRuntime, Models | None, Progress]]:
    settings, fields = screener.settings, 0
    with ExitStack() as running:
        running.enter_context(ray_cluster())
        progress = running.enter_context(Progress(what, total))
        models = None
        if screener.roles and load:
            progress.advance(0, "starting the models")
            callers = _width(screener) * settings.explorers
            models = running.enter_context(
                hosted_models(screener.roles, settings.limits, state / "replies.sqlite", callers)
            )
            if blind := sorted(models.text_only - {"writer"}):
                raise InputError(f"{screener.roles[blind[0]].name} reads text only, but the {blind[0]} is shown images")

        def count(viewed: int) -> None:
            nonlocal fields
            fields += viewed
            progress.advance(0, f"({fields:,} fields viewed)")

        places = Places(_explorers_at_once(screener))
        yield RayRuntime((models or Models(None, frozenset())).call, count, places), models, progress


def _width(screener: Screener) -> int:
    """Slides in progress at once. Explorers idle between rounds, so there are more of them than calls allowed."""
    settings = screener.settings
    if any(model.base_url for model in screener.roles.values()):
        return settings.parallel_slides or math.ceil(2 * settings.limits.concurrency / settings.explorers)
    return settings.parallel_slides or (4 if screener.roles else os.cpu_count() or 1)


def _explorers_at_once(screener: Screener) -> int:
    """Enough to fill every endpoint while a few read. More would only wait, each in a process of its own."""
    settings, endpoints = screener.settings, {model.base_url for model in screener.roles.values()} - {None}
    if settings.parallel_slides or not endpoints:
        return _width(screener) * settings.explorers
    return max(settings.explorers, math.ceil(1.25 * settings.limits.concurrency * len(endpoints)))


def _failure(summary: CohortSummary, allowed: int) -> str | None:
    if summary.stopped:
        return f"the cohort stopped: {summary.stopped}"
    return f"{summary.new_failures} slide(s) failed in this run" if summary.new_failures > allowed else None
