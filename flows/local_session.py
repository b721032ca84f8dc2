"""Region questions and reviews in this process, with no Prefect or Ray: for notebooks, `region` and `mcp`."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from slideseek.configs.errors import InputError
from slideseek.configs.home import home_folder
from slideseek.configs.screening import ScreenSettings
from slideseek.flows.cohort_run import CohortRun
from slideseek.flows.model_scores import latest_evaluation
from slideseek.flows.roles import resolved_roles
from slideseek.flows.tracking import tracked
from slideseek.models.direct import open_model
from slideseek.models.gateway import Gateway, Route
from slideseek.models.identity import digest_of
from slideseek.models.interface import Reply, Request
from slideseek.tasks.agents.chart import Source
from slideseek.tasks.agents.records import Context, Result
from slideseek.tasks.cohort import Entry, safe_name
from slideseek.tasks.files import write_atomically
from slideseek.tasks.plans import Plan, SlidePlan, plan_slide
from slideseek.tasks.region_tools import RegionTools
from slideseek.tasks.reports.folder import ResultsFolder
from slideseek.tasks.screening import Screener, ThreadRuntime


class LocalSession:
    """Reviews, plans and trace.jsonl go under `out`."""

    def __init__(self, settings: ScreenSettings, out: Path | None = None) -> None:
        self.settings, self.out = settings, out or home_folder("sessions")
        self.out.mkdir(parents=True, exist_ok=True)
        self._roles = resolved_roles(settings)
        self._trace: list[dict[str, Any]] = []
        self._busy, self._loading = threading.RLock(), threading.Lock()

    @cached_property
    def _gateway(self) -> Gateway:
        loaded = {
            model.label: open_model(model)
            for model in {m.label: m for m in self._roles.values() if not m.base_url}.values()
        }
        routes = {role: Route(model, model.api_key(), loaded.get(model.label)) for role, model in self._roles.items()}
        return Gateway(routes, self.settings.limits, self.out / ".slideseek" / "session.sqlite")

    def call(self, role: str, request: Request, scope: str) -> Reply:
        with self._loading:
            gateway = self._gateway
        return gateway.complete(role, request, scope)

    def tools(self, slide: str, mpp: float | None = None, context: Context | None = None) -> RegionTools:
        return RegionTools(Source(slide, mpp), self.settings, context or Context(), self.call, self._roles, self._trace)

    @contextmanager
    def operation(self) -> Iterator[None]:
        """Run one thing at a time, and add what it sent to the trace."""
        with self._busy:
            try:
                yield
            finally:
                with (self.out / "trace.jsonl").open("a") as trace:
                    trace.writelines(json.dumps(event) + "\n" for event in self._trace)
                self._trace.clear()

    def _entry(self, tools: RegionTools) -> Entry:
        slide = tools.source.slide
        return Entry(
            id=f"{Path(slide).stem}-{digest_of(slide)[:6]}", slide=slide, mpp=tools.source.mpp, context=tools.context
        )

    def _plan_file(self, tools: RegionTools) -> Path:
        return self.out / f"plan-{safe_name(self._entry(tools).id)}.json"

    def plan(self, tools: RegionTools, settings: ScreenSettings) -> SlidePlan:
        planned = plan_slide(Screener(settings, self._roles), self._entry(tools), ThreadRuntime(self.call))
        write_atomically(
            self._plan_file(tools), Plan(settings=settings, slides=[planned]).model_dump_json(indent=1).encode()
        )
        with tracked("plan", settings) as run:
            run.artifact(self._plan_file(tools))
        return planned

    def run_plan(self, tools: RegionTools, drop: list[str]) -> Result:
        if not self._plan_file(tools).exists():
            raise InputError("this slide has no plan yet")
        plan = Plan.read(self._plan_file(tools))
        if plan.slides[0].entry != self._entry(tools):
            raise InputError("the plan is stale: the slide's context has changed")
        return self.review(tools, plan.settings, plan=plan, drop=drop)

    def review(
        self,
        tools: RegionTools,
        settings: ScreenSettings,
        continuing: bool = False,
        plan: Plan | None = None,
        drop: list[str] | None = None,
    ) -> Result:
        screener, entry, folder = Screener(settings, self._roles), self._entry(tools), ResultsFolder(self.out)
        screener.evaluation = latest_evaluation(self._roles["model"]) if self._roles else None
        with folder.locked(), tracked("continued review" if continuing else "review", settings) as run:
            cohort = CohortRun(folder, screener, [entry], run)
            for job in cohort.triage(plan.jobs(screener, drop or []) if plan else {}, continuing):
                screened = screener.screen(
                    job, ThreadRuntime(self.call), folder.load(entry.id) if job.continues else None
                )
                cohort.finish(job, screened)
                return screened.result
        return folder.result(entry.id) or screener.blank_result(entry)
