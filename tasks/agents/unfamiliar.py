"""What follows when a checkpoint finds fields unlike its training data."""

from collections.abc import Iterable

from slideseek.tasks.agents.records import Answer, Decision, FieldRecord, Round

UNFAMILIAR = "unlike the model's training data"
_TOO_MANY = 0.1  # a familiar slide has next to none


def leave_unjudged(field: FieldRecord, features: Iterable[str]) -> None:
    field.finding, field.lesion, field.suspicion = f"Not judged: {UNFAMILIAR}.", "not_assessable", 0.5
    field.answers |= {name: Answer(verdict="not_assessable", note=UNFAMILIAR) for name in features}


def forget_reasoning(rounds: list[Round], closing: Decision | None) -> None:
    """Agents reasoned from findings that are now withheld, and their words would give those away."""
    reports = [report for past in rounds for report in past.reports]
    decisions = [past.decision for past in rounds] + ([closing] if closing else [])
    for decision in decisions:
        decision.reasoning, decision.plan, decision.hypotheses, decision.confidence = "Withheld.", "", [], None
    for report in reports:
        report.summary = "Withheld."
    for task in [report.task for report in reports] + [task for decision in decisions for task in decision.tasks]:
        task.features = task.context = ""


def many_are_unfamiliar(fields: Iterable[FieldRecord]) -> bool:
    """Low power does not count: its fields are much glass, and few data sets have any."""
    flags = [field.unfamiliar for field in fields if field.power != "low"]
    return sum(flags) >= max(2, _TOO_MANY * len(flags))


def is_out_of_depth(fields: list[FieldRecord]) -> bool:
    """Strange tissue has parts that resemble a known class, so the fields that passed cannot be trusted either."""
    close = [field.unfamiliar for field in fields if field.power == "high"]
    return any(close) and (2 * sum(close) >= len(close) or many_are_unfamiliar(fields))
