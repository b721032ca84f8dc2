"""One slide, from its file to its result. Where the work runs is up to a `Runtime`."""

import errno
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

from slideseek.configs.errors import SlideSeekError
from slideseek.configs.models import ModelSettings
from slideseek.configs.screening import ScreenSettings
from slideseek.models.gateway import Call
from slideseek.models.identity import digest_of, model_identity
from slideseek.models.interface import ModelError, ModelStopError
from slideseek.tasks.agents.builtin_supervisor import BuiltinSupervisor
from slideseek.tasks.agents.caller import PROMPTS, Caller, Ledger, OutOfTokensError
from slideseek.tasks.agents.chart import Chart, Source, chart_slide
from slideseek.tasks.agents.checklist import make_checklist
from slideseek.tasks.agents.conclusion import conclude
from slideseek.tasks.agents.explorers import Assignment, Briefing, Exploration, SlideChangedError, run_explorer
from slideseek.tasks.agents.llm_supervisor import LLMSupervisor
from slideseek.tasks.agents.loop import Supervisor, explore
from slideseek.tasks.agents.random_supervisor import RandomSupervisor
from slideseek.tasks.agents.records import FORMAT_VERSION, Checklist, Result
from slideseek.tasks.agents.review import Review
from slideseek.tasks.agents.viewer import picture_of
from slideseek.tasks.cohort import Entry
from slideseek.tasks.drivers.registry import Drivers
from slideseek.tasks.object_storage import is_url, remote_version
from slideseek.tasks.slides import NotBrightfieldError, fingerprint


class Runtime(Protocol):
    @property
    def call(self) -> Call: ...

    def chart(self, source: Source, settings: ScreenSettings) -> Chart: ...

    def explore(self, briefing: Briefing, assignments: list[Assignment]) -> list[Exploration]: ...


@dataclass(frozen=True)
class ThreadRuntime:
    """Runs everything in this process, for notebooks and the MCP server."""

    call: Call

    def chart(self, source: Source, settings: ScreenSettings) -> Chart:
        return chart_slide(source, settings)

    def explore(self, briefing: Briefing, assignments: list[Assignment]) -> list[Exploration]:
        with ThreadPoolExecutor(briefing.settings.explorers) as pool:
            return list(pool.map(partial(run_explorer, briefing, call=self.call), assignments))


@dataclass
class Screened:
    """A result, with all that is saved beside it."""

    result: Result
    chart: Chart | None = None
    images: dict[str, bytes] = field(default_factory=dict)
    trace: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Job:
    entry: Entry
    key: str
    fingerprint: str
    checklist: Checklist | None = None  # from a saved plan
    dropped: tuple[str, ...] = ()
    continues: bool = False  # the slide's saved review

    @property
    def source(self) -> Source:
        return Source(self.entry.slide, self.entry.mpp, self.entry.mask, self.fingerprint)


class Screener:
    def __init__(self, settings: ScreenSettings, roles: dict[str, ModelSettings] | None = None) -> None:
        self.settings, self.roles = settings, settings.roles() if roles is None else roles
        self.identities = {role: model_identity(model) for role, model in self.roles.items()}
        self.key = digest_of(FORMAT_VERSION, settings.walk(), PROMPTS.sources, self.identities)
        Drivers(settings)  # refuses a driver that is unknown or lacks consent, before any slide is opened
        self.evaluation: str | None = None

    def job(self, entry: Entry, checklist: Checklist | None = None, dropped: tuple[str, ...] = ()) -> Job:
        """Raises SlideError when the slide or its mask cannot be read."""
        slide, mask = _version_of(entry.slide), entry.mask and _version_of(entry.mask)
        key = digest_of(self.key, entry.id, slide, mask, entry.mpp, entry.context.model_dump(), checklist, dropped)
        return Job(entry, key, slide, checklist, dropped)

    def blank_result(self, entry: Entry, job: Job | None = None) -> Result:
        return Result(
            id=entry.id,
            slide=entry.slide,
            case=entry.case,
            key=job.key if job else "",
            fingerprint=job.fingerprint if job else "",
            model_key=digest_of(self.identities.get("model"), entry.context.model_dump(), entry.mpp),
            status="pending",
            context=entry.context,
            question=self.settings.question,
            models={role: model.label for role, model in self.roles.items()},
            evaluation=self.evaluation,
        )

    def screen(self, job: Job, runtime: Runtime, earlier: Screened | None = None) -> Screened:
        """Whatever goes wrong becomes the result's status and reason. `earlier` is a finished review to continue."""
        screened, started = Screened(self.blank_result(job.entry, job)), time.perf_counter()
        result = screened.result
        try:
            self._screen(job, runtime, screened, earlier)
        except NotBrightfieldError as error:
            result.status, result.reason = "incomplete", str(error)
        except (ModelStopError, SlideChangedError) as error:
            result.status, result.reason = "pending", str(error)
        except Exception as error:
            known = isinstance(error, SlideSeekError)
            result.status, result.reason = "failed", str(error) if known else f"{type(error).__name__}: {error}"
            result.retry = not known or isinstance(error, ModelError | WorkerLostError) or _is_io_fault(error)
        if result.status in ("failed", "pending"):
            result.diagnosis, result.evidence = None, []
        result.seconds["total"] = round(time.perf_counter() - started, 3)
        return screened

    def _supervisor(self) -> Supervisor:
        if self.settings.random_walk:
            return RandomSupervisor()
        return LLMSupervisor() if "supervisor" in self.roles else BuiltinSupervisor()

    def _screen(self, job: Job, runtime: Runtime, screened: Screened, earlier: Screened | None) -> None:
        result, settings, started = screened.result, self.settings, time.perf_counter()
        screened.chart = whole = runtime.chart(job.source, settings)
        if whole.fingerprint != job.fingerprint:
            raise SlideChangedError
        screened.trace += whole.trace
        result.seconds["survey"] = round(time.perf_counter() - started, 3)
        before = earlier.result if earlier else None
        chart = whole.narrowed(settings.region or (before.scope if before else None), job.dropped)
        result.mpp, result.facts, result.scope, result.regions = (
            chart.scale.mpp,
            chart.facts,
            chart.scope,
            chart.surveyed([]),
        )
        if chart.scale.mpp is None:
            result.limitations.append(f"Scale unknown: {chart.scale.source}. Give the slide's mpp in a cohort table.")
        if chart.unsuitable or not chart.regions:
            result.status, result.reason = _nothing_to_review(chart)
            return

        caller = Caller(runtime.call, self.roles, job.key, Ledger(settings.max_tokens, trace=screened.trace))
        try:
            checklist = job.checklist or make_checklist(settings, job.entry.context, caller, chart.scale.mpp)
            if before and not checklist.features:
                checklist, result.question = before.checklist, before.question
            briefing = Briefing(job.source, chart, job.entry.context, checklist, settings, self.roles, job.key)
            review = _resume(briefing, caller, earlier, result) if earlier else Review(briefing, caller)
            explore(review, self._supervisor(), partial(runtime.explore, briefing))
            if before and before.scope != chart.scope:  # the region only steered the extra budget
                review.briefing, result.scope = replace(briefing, chart=whole), None
            screened.images = review.images
            conclude(review, result)
        finally:
            result.usage += caller.ledger.usage


class WorkerLostError(SlideSeekError):
    """A runtime lost the process that was reading the slide."""


def _version_of(place: str) -> str:
    return remote_version(place) if is_url(place) else fingerprint(place)


def _resume(briefing: Briefing, caller: Caller, earlier: Screened, result: Result) -> Review:
    """Take over an earlier review. Its saved images answer any new feature, so no field is read again."""
    before = earlier.result
    result.continues, result.usage = [*before.continues, before.key], before.usage
    caller.ledger.trace += earlier.trace
    review = Review(
        briefing, caller, [f.model_copy(deep=True) for f in before.fields], dict(earlier.images), list(before.rounds)
    )
    try:
        for record in review.described.values():
            briefing.inspector(caller).inspect(record, picture_of(record, review.images[record.id]))
    except OutOfTokensError:
        result.limitations.append("The token budget ran out before every earlier field was asked the new question.")
    return review


def _nothing_to_review(chart: Chart) -> tuple[Any, str]:
    if chart.unsuitable:
        return "incomplete", chart.unsuitable
    if chart.facts.unread:
        return "failed", "the slide is damaged, and its readable part has no tissue"
    if chart.is_partial:
        return "incomplete", "the part under review has no tissue"
    return "no_tissue", "no tissue was found; check the slide by eye"


def _is_io_fault(error: BaseException | None) -> bool:
    """A network share or a full disk may come right. A damaged file will not."""
    while error is not None:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            return True
        error = error.__cause__
    return False
