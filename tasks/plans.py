"""A review costed before any image is sent, and saved so that it can run as it stands."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from slideseek.configs.base import explain
from slideseek.configs.errors import InputError, SlideSeekError
from slideseek.configs.screening import ScreenSettings
from slideseek.tasks.agents.caller import Caller, Ledger
from slideseek.tasks.agents.checklist import make_checklist
from slideseek.tasks.agents.records import Checklist, RegionRecord, Usage
from slideseek.tasks.agents.review import MAX_KEY_FIELDS
from slideseek.tasks.cohort import Entry
from slideseek.tasks.screening import Job, Runtime, Screener

FORMAT_VERSION = 1
_PICTURE_TOKENS, _TEXT_TOKENS, _AGENT_TEXT_TOKENS, _REPLY_TOKENS = 950, 300, 2000, 200


class SlidePlan(BaseModel):
    entry: Entry
    key: str = ""
    regions: list[RegionRecord] = []
    checklist: Checklist = Checklist()
    estimate: Usage = Usage()  # if the whole field budget is spent
    problem: str = ""


class Plan(BaseModel):
    format_version: int = FORMAT_VERSION
    settings: ScreenSettings
    slides: list[SlidePlan]

    @classmethod
    def read(cls, path: Path) -> "Plan":
        try:
            plan = cls.model_validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        except ValidationError as error:
            raise InputError(f"{path} is not a saved plan: {explain(error)}") from None
        if plan.format_version > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer slideseek")
        return plan

    def jobs(self, screener: Screener, drop: Sequence[str]) -> dict[str, Job]:
        """Return the jobs by id. `drop` holds labels: `R2` for every slide, or `ID:R2` for one."""
        jobs, used = {}, set()
        for slide in (slide for slide in self.slides if slide.key):
            if screener.job(slide.entry).key != slide.key:
                raise InputError(
                    f"the plan is stale: {slide.entry.id}, a setting, a prompt or a model has changed. Run --plan again"
                )
            names = {name: r.label for r in slide.regions for name in (r.label, f"{slide.entry.id}:{r.label}")}
            used |= names.keys() & set(drop)
            dropped = tuple(sorted({names[name] for name in drop if name in names}))
            jobs[slide.entry.id] = screener.job(slide.entry, slide.checklist, dropped)
        if unknown := set(drop) - used:
            raise InputError(f"the plan has no region {', '.join(sorted(unknown))}")
        return jobs


def plan_slide(screener: Screener, entry: Entry, runtime: Runtime) -> SlidePlan:
    """Makes at most one model call, for the checklist, and that has no image."""
    settings, plan = screener.settings, SlidePlan(entry=entry)
    try:
        job = screener.job(entry)
        plan.key = job.key
        chart = runtime.chart(job.source, settings).narrowed(settings.region)
        plan.regions, plan.problem = chart.surveyed([]), chart.unsuitable or ("" if chart.regions else "no tissue")
        if not plan.problem:
            caller = Caller(runtime.call, screener.roles, "", Ledger(settings.max_tokens))
            plan.checklist = make_checklist(settings, entry.context, caller, chart.scale.mpp)
            plan.estimate = _estimate(screener, plan.checklist)
    except SlideSeekError as error:
        plan.problem = str(error)
    return plan


def _estimate(screener: Screener, checklist: Checklist) -> Usage:
    settings, roles = screener.settings, screener.roles
    fields, features = settings.max_fields, len(checklist.features)
    by_likelihood = "model" in roles and roles["model"].gives_likelihoods
    field_calls = fields * (2 + features if by_likelihood else 1)
    closing_calls, closing_pictures = (0, 0) if features else (4, round(2.5 * min(fields, MAX_KEY_FIELDS)))
    calls_and_pictures = {
        "model": (field_calls + closing_calls, field_calls + closing_pictures),
        "supervisor": (settings.max_rounds + 1, settings.max_rounds + 1),
        "explorer": (2 * fields, 3 * fields),
        "writer": (1, 0),
    }
    total = Usage()
    for role, model in roles.items():
        calls, pictures = calls_and_pictures[role]
        prompt = pictures * _PICTURE_TOKENS + calls * (_TEXT_TOKENS if role == "model" else _AGENT_TEXT_TOKENS)
        cost = (prompt * model.input_price + calls * _REPLY_TOKENS * model.output_price) / 1e6
        total += Usage(calls=calls, prompt_tokens=prompt, reply_tokens=calls * _REPLY_TOKENS, cost=cost)
    return total
