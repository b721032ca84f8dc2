"""From a finished walk to a result: status, diagnosis or answer, and everything that limits it."""

from slideseek.models.structured import UnusableReplyError
from slideseek.tasks.agents.confidence import judge_confidence
from slideseek.tasks.agents.differential import Diagnostician, NoDiagnosisError
from slideseek.tasks.agents.evidence import tabulate_evidence
from slideseek.tasks.agents.records import Result
from slideseek.tasks.agents.review import MAX_KEY_FIELDS, Review
from slideseek.tasks.agents.unfamiliar import UNFAMILIAR, forget_reasoning, is_out_of_depth, leave_unjudged
from slideseek.tasks.agents.writers import BuiltinWriter, LLMWriter
from slideseek.tasks.slides.scale import Power

_AT_LEAST: dict[Power, tuple[Power, ...]] = {
    "high": ("high",),
    "medium": ("high", "medium"),
    "low": ("high", "medium", "low"),
}
_ENDINGS = {
    "out_of_budget": "The walk ended because its budget was spent.",
    "stalled": "The walk stalled: three rounds in a row viewed no new field.",
}
_QUALITY = {
    "blur": "The scan appears out of focus in places.",
    "pen": "The slide has pen marks, which a model may take for a hint.",
    "folds": "The section appears folded in places.",
}


def conclude(review: Review, result: Result) -> None:
    _record_walk(review, result)
    review.release_closing_tokens()
    if not any(field.status != "unread" for field in review.fields) and review.fields:
        result.status, result.reason = "failed", "every field tried was unreadable; the slide is damaged"
    elif "model" not in review.caller.roles:
        result.status, result.reason = "surveyed", "no model was given, so fields were picked but not examined"
        result.key_fields = [field.id for field in review.ranked_fields()[:MAX_KEY_FIELDS]]
    else:
        withheld = _withhold_if_out_of_depth(review)
        result.evidence = tabulate_evidence(review.chart, review.checklist, review.fields)
        result.key_fields = [field.id for field in review.key_fields()]
        obstacle = review.failure or withheld or (_answer if review.checklist.features else _diagnose)(review, result)
        result.status, result.reason = ("incomplete", obstacle) if obstacle else ("ok", result.reason)
        if not obstacle:
            _write_narrative(review, result)
    _note_limits(review, result)


def _record_walk(review: Review, result: Result) -> None:
    chart = review.chart
    result.fields, result.rounds, result.closing = review.fields, review.rounds, review.closing
    result.checklist, result.regions = review.checklist, chart.surveyed(review.fields)
    damaged = chart.facts.unread or any(field.status == "unread" for field in review.fields)
    result.ending = "partly_unread" if damaged and not review.failure else review.ending
    result.coverage = {
        power: round(chart.grid.share_within(f.box for f in review.fields if f.seen and f.power in powers), 4)
        for power, powers in _AT_LEAST.items()
    }


def _withhold_if_out_of_depth(review: Review) -> str:
    fields = list(review.described.values())
    if not is_out_of_depth(fields):
        return ""
    for field in fields:
        leave_unjudged(field, review.checklist.features)
    forget_reasoning(review.rounds, review.closing)
    return f"the tissue is {UNFAMILIAR}, so its {'answer' if review.checklist.features else 'diagnosis'} is withheld"


def _nothing_close(review: Review) -> str:
    problems = [field.problem for field in review.fields if field.power == "high" and field.problem]
    return f"no field was examined at high power: {problems[0] if problems else 'the walk ended before it got there'}"


def _diagnose(review: Review, result: Result) -> str:
    """Return why there is no diagnosis, or nothing when there is one."""
    fields = [field for field in review.key_fields() if not field.unfamiliar]
    if not any(field.power == "high" for field in fields):
        return _nothing_close(review)
    diagnostician = Diagnostician(review.caller, review.briefing.context, review.chart.scale, review.images)
    try:
        diagnosis = diagnostician.diagnose(fields)
    except UnusableReplyError as error:
        return f"asked for a diagnosis, the model gave a reply that {error}"
    except NoDiagnosisError as error:
        return "the model named no diagnosis" + (f": {str(error)[:300]}" if str(error) else "")
    diagnosis.confidence, diagnosis.confidence_reason = judge_confidence(review, diagnosis, diagnostician)
    if review.closing and review.closing.confidence:
        diagnosis.stated_confidence["supervisor"] = review.closing.confidence
    result.diagnosis, result.reason = diagnosis, diagnosis.confidence_reason
    return ""


def _answer(review: Review, result: Result) -> str:
    """Return why the review settles nothing, or nothing when it does."""
    rows = result.evidence
    summary = "; ".join(
        f"{row.feature}: {row.verdict.replace('_', ' ')}"
        + (f" in the {row.share_judged:.1%} of tissue judged" if row.verdict == "no" else "")
        for row in rows
    )
    if not any(row.verdict in ("yes", "no") for row in rows):
        distance = "" if any(row.seen_closely for row in rows) else ", and never came close enough"
        return f"the review settled nothing{distance}: {summary}"
    cited = [name for row in sorted(rows, key=lambda row: row.verdict != "yes") for name in row.cited[:4]]
    result.key_fields, result.reason = list(dict.fromkeys(cited))[:MAX_KEY_FIELDS], summary
    return ""


def _write_narrative(review: Review, result: Result) -> None:
    fields = [review.described[name] for name in (result.diagnosis.cited if result.diagnosis else result.key_fields)]
    result.narrative = BuiltinWriter().write(result, fields)
    if "writer" in review.caller.roles:
        try:
            result.narrative = LLMWriter(review.caller, review.chart.scale).write(result, fields)
        except UnusableReplyError as error:
            result.limitations.append(f"The report writer's reply {error}, so the built-in writer was used.")


def _note_limits(review: Review, result: Result) -> None:
    chart, fields, warnings, limitations = review.chart, review.fields, result.warnings, result.limitations
    if chart.is_partial:
        part = f"{', '.join(chart.dropped)} left out" if chart.dropped else "one region"
        warnings.append(f"Only part of the slide was reviewed ({part}). Nothing here is a negative for the slide.")
    if missed := [region.label for region in result.regions if not region.surveyed]:
        warnings.append(
            f"Not surveyed: {', '.join(missed[:20])}{f' and {len(missed) - 20} more' if missed[20:] else ''}."
        )
    if result.ending == "partly_unread":
        warnings.append("Part of the slide is damaged and could not be read.")
    if warnings:  # the cohort table has no other column for them
        result.reason = f"{' '.join(warnings)} {result.reason}"
    if undescribed := [field for field in fields if field.status == "undescribed"]:
        limitations.append(f"{len(undescribed)} field(s) count as unseen; for the first, {undescribed[0].problem}.")
    if unfamiliar := sum(field.unfamiliar for field in fields):
        limitations.append(f"{unfamiliar} field(s) are {UNFAMILIAR}, and were not judged.")
    if flagged := sum(len(field.flagged) for field in fields):
        limitations.append(f"{flagged} claim(s) about a stain that this slide does not have were left out.")
    if review.checklist.source == "fallback":
        limitations.append(f"The question itself served as the checklist, because {review.checklist.fallback_reason}.")
    limitations += [_ENDINGS[review.ending]] if review.ending in _ENDINGS else []
    limitations += [_QUALITY[flag] for flag in chart.facts.quality_flags]
