"""What follows when a checkpoint finds fields unlike its training data."""

from collections.abc import Iterable

from slideseek.tasks.agents.records import Answer, FieldRecord

UNFAMILIAR = "unlike the model's training data"
_TOO_MANY = 0.1  # ten times the rate at which the training data itself is flagged


def leave_unjudged(field: FieldRecord, features: Iterable[str]) -> None:
    field.finding, field.lesion, field.suspicion = f"Not judged: {UNFAMILIAR}.", "not_assessable", 0.5
    field.answers |= {name: Answer(verdict="not_assessable", note=UNFAMILIAR) for name in features}


def many_are_unfamiliar(fields: Iterable[FieldRecord]) -> bool:
    """Low power does not count: its fields are much glass, and few data sets have any."""
    flags = [field.unfamiliar for field in fields if field.power != "low"]
    return sum(flags) >= max(2, _TOO_MANY * len(flags))


def is_out_of_depth(fields: list[FieldRecord]) -> bool:
    """Strange tissue has parts that resemble a known class, so the fields that passed cannot be trusted either."""
    close = [field.unfamiliar for field in fields if field.power == "high"]
    return any(close) and (2 * sum(close) >= len(close) or many_are_unfamiliar(fields))
