"""Confidence is earned by checks, never taken from what a model says of itself."""

import re

from slideseek.models.structured import UnusableReplyError
from slideseek.tasks.agents.differential import Diagnostician, words_of
from slideseek.tasks.agents.inspector import blank_glass
from slideseek.tasks.agents.records import Confidence, Diagnosis, FieldRecord
from slideseek.tasks.agents.review import Review
from slideseek.tasks.agents.unfamiliar import UNFAMILIAR, many_are_unfamiliar

# A model may file "normal mucosa" under malignant. Either sign of a negative is enough to treat it as one.
_SOUNDS_NEGATIVE = re.compile(r"\b(benign|normal|negative|unremarkable|no|non-?neoplastic|reactive|free of)\b", re.I)


def judge_confidence(review: Review, diagnosis: Diagnosis, diagnostician: Diagnostician) -> tuple[Confidence, str]:
    cited = [review.described[name] for name in diagnosis.cited]
    halves = _separate_halves(cited)
    doubts = _doubts_from_the_walk(review, diagnosis)
    if halves is None:
        doubts.append("it does not rest on two separate high-power fields")
    doubts += _blank_glass_doubt(review, diagnosis, diagnostician, halves[0] if halves else cited)
    if halves and not doubts:
        doubts = _subset_doubt(diagnosis, diagnostician, halves)
    if doubts:
        text = "; ".join(doubts)
        return "low", f"{text[0].upper()}{text[1:]}."
    return "high", "Two separate sets of the supporting fields each gave this diagnosis, and blank glass did not."


def _doubts_from_the_walk(review: Review, diagnosis: Diagnosis) -> list[str]:
    chart, doubts = review.chart, []
    if chart.scale.mpp is None:
        doubts.append("the slide's scale is unknown")
    if many_are_unfamiliar(review.described.values()):
        doubts.append(f"many fields are {UNFAMILIAR}")
    if diagnosis.category == "malignant" and not _SOUNDS_NEGATIVE.search(diagnosis.primary):
        return doubts
    close = [field for field in review.described.values() if field.power == "high"]
    seen = chart.grid.share_within(field.box for field in close if field.lesion in ("yes", "no"))
    if chart.is_partial:
        doubts.append("only part of the slide was reviewed, which cannot rule out malignancy elsewhere")
    elif seen < review.settings.benign_coverage:
        doubts.append(f"a sample cannot rule out malignancy, and {seen:.1%} of the tissue was assessed at high power")
    elif chart.facts.unread or not all(region.surveyed for region in chart.surveyed(review.fields)):
        doubts.append("part of the slide was never seen")
    unexplained = [
        f.id for f in close if f.lesion == "yes" and (diagnosis.category == "normal" or f.id not in diagnosis.cited)
    ]
    if unexplained:
        doubts.append(f"it does not account for the lesion reported in {', '.join(unexplained[:5])}")
    return doubts


def _separate_halves(cited: list[FieldRecord]) -> tuple[list[FieldRecord], list[FieldRecord]] | None:
    """Split the high-power fields into two sets that share almost no tissue."""
    distinct: list[FieldRecord] = []
    for field in cited:
        shared = (field.box.clip(other.box).area / min(field.box.area, other.box.area) for other in distinct)
        if field.power == "high" and all(share <= 0.25 for share in shared):
            distinct.append(field)
    return (distinct[::2], distinct[1::2]) if len(distinct) >= 2 else None


def _blank_glass_doubt(
    review: Review, diagnosis: Diagnosis, model: Diagnostician, fields: list[FieldRecord]
) -> list[str]:
    try:
        blind = model.second_opinion(fields, blank_glass(review.chart.field_px))
    except UnusableReplyError as error:
        # Declining to diagnose glass is the right answer, in whatever form.
        return [] if str(error) == "was a refusal" else [f"the blank-glass check failed, as the reply {error}"]
    words = words_of(diagnosis.primary)
    if blind and (words <= words_of(blind) or words_of(blind) <= words):
        return ["the model gives the same diagnosis for blank glass, so it may not rest on the tissue at all"]
    return []


def _subset_doubt(diagnosis: Diagnosis, model: Diagnostician, halves: tuple[list[FieldRecord], ...]) -> list[str]:
    for half in halves:
        names = ", ".join(field.id for field in half)
        try:
            opinion = model.second_opinion(half)
        except UnusableReplyError as error:
            return [f"the check on {names} alone failed, as the reply {error}"]
        if opinion is None or words_of(opinion) != words_of(diagnosis.primary):
            return [f"{names} alone gave {f'“{opinion}”' if opinion else 'no diagnosis'}"]
    return []
