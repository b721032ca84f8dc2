"""The evidence table: one row a feature, over all fields."""

from slideseek.tasks.agents.chart import Chart
from slideseek.tasks.agents.inspector import LESION, can_judge
from slideseek.tasks.agents.records import Checklist, Evidence, FieldRecord, Verdict
from slideseek.tasks.slides.scale import HIGH_POWER_MPP

_PRECEDENCE: tuple[Verdict, ...] = ("yes", "uncertain", "no")
_Answers = list[tuple[FieldRecord, Verdict]]


def tabulate_evidence(chart: Chart, checklist: Checklist, fields: list[FieldRecord]) -> list[Evidence]:
    """Without a checklist, the one row is for a lesion of any kind."""
    described = [field for field in fields if field.status == "described"]
    if not checklist.features:
        return [_row(chart, LESION, HIGH_POWER_MPP, [(field, field.lesion) for field in described])]
    return [
        _row(chart, name, mpp, [(field, field.answers[name].verdict) for field in described if name in field.answers])
        for name, mpp in checklist.features.items()
    ]


def _row(chart: Chart, feature: str, mpp: float, answers: _Answers) -> Evidence:
    close = [(field, verdict) for field, verdict in answers if can_judge(field, mpp, chart.scale)]
    given = {verdict for _, verdict in close}
    verdict: Verdict = next((verdict for verdict in _PRECEDENCE if verdict in given), "not_assessable")
    return Evidence(
        feature=f"{feature} (in the part reviewed only)" if chart.is_partial else feature,
        verdict=verdict,
        cited=[field.id for field, answer in close if answer == verdict != "not_assessable"],
        mpp=mpp,
        seen_closely=bool(close),
        share_judged=round(chart.grid.share_within(field.box for field, answer in close if answer in ("yes", "no")), 4),
        contradictions=_contradictions(answers),
    )


def _contradictions(answers: _Answers) -> list[str]:
    found = []
    for coarse, overall in answers:
        inside = [
            (field, verdict)
            for field, verdict in answers
            if field.downsample < coarse.downsample / 1.5 and field.box.clip(coarse.box).area > 0.8 * field.box.area
        ]
        positive, negative = ([field.id for field, verdict in inside if verdict == wanted] for wanted in ("yes", "no"))
        if overall == "no" and positive:
            found.append(f"{coarse.id} says no, but the closer {', '.join(positive[:4])} inside it says yes")
        elif overall == "yes" and negative and not positive:
            found.append(f"{coarse.id} says yes, but the closer {', '.join(negative[:4])} inside it says no")
    return found
