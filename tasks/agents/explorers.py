"""One explorer's task, from start to report. This is what runs in a worker."""

import os
import time
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Protocol

from slideseek.configs.models import ModelSettings
from slideseek.configs.screening import ScreenSettings
from slideseek.models.gateway import Call
from slideseek.models.structured import UnusableReplyError
from slideseek.tasks.agents.builtin_explorer import BuiltinExplorer
from slideseek.tasks.agents.caller import Caller, Ledger, OutOfTokensError
from slideseek.tasks.agents.chart import Chart, Source
from slideseek.tasks.agents.checklist import closest_magnification
from slideseek.tasks.agents.inspector import Inspector
from slideseek.tasks.agents.llm_explorer import LLMExplorer
from slideseek.tasks.agents.records import Checklist, Context, FieldRecord, Task, TaskReport
from slideseek.tasks.agents.viewer import Guard, Viewer
from slideseek.tasks.slides import SlideError


class SlideChangedError(SlideError):
    def __str__(self) -> str:
        return "the file changed while it was being screened"


class Explorer(Protocol):
    def explore(self, viewer: Viewer) -> tuple[str, list[str]]:
        """Work through `viewer.task`; return a summary and the ids of the key fields."""
        ...


@dataclass(frozen=True)
class Briefing:
    """What all explorers of one slide share."""

    source: Source
    chart: Chart
    context: Context
    checklist: Checklist
    settings: ScreenSettings
    roles: dict[str, ModelSettings]
    scope: str  # of the slide's stored replies

    def inspector(self, caller: Caller) -> Inspector:
        return Inspector(caller, self.context, self.checklist, self.chart.scale, self.chart.field_px)


@dataclass(frozen=True)
class Assignment:
    task: Task
    round: int
    earlier: list[FieldRecord]
    ledger: Ledger


@dataclass(frozen=True)
class Exploration:
    report: TaskReport
    fields: list[FieldRecord]
    images: dict[str, bytes]
    ledger: Ledger
    out_of_tokens: bool


def run_explorer(briefing: Briefing, assignment: Assignment, call: Call, guard: Guard = nullcontext) -> Exploration:
    task, started, out_of_tokens = assignment.task, time.time(), False
    caller = Caller(call, briefing.roles, briefing.scope, assignment.ledger)
    explorer: Explorer = BuiltinExplorer(closest_magnification(briefing.checklist))
    if "explorer" in briefing.roles and not task.by_loop:
        explorer = LLMExplorer(caller, briefing.context)
    report = TaskReport(task=task)
    with guard():
        slide = briefing.source.open(briefing.settings)
    with slide:
        if slide.fingerprint != briefing.chart.fingerprint:
            raise SlideChangedError
        inspector = briefing.inspector(caller) if "model" in briefing.roles else None
        viewer = Viewer(slide, briefing.chart, task, assignment.round, assignment.earlier, inspector, guard)
        try:
            report.summary, report.key_fields = explorer.explore(viewer)
        except UnusableReplyError as error:
            report.problem, out_of_tokens = f"the next reply {error}", isinstance(error, OutOfTokensError)
    report.fields = [record.id for record in viewer.fields]
    caller.ledger.trace.append(
        {"event": "task", "task": task.model_dump(), "process": os.getpid(), "started": started, "ended": time.time()}
    )
    return Exploration(report, viewer.fields, viewer.images, caller.ledger, out_of_tokens)
