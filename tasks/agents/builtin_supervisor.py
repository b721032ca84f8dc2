"""The supervisor that needs no LLM: a first look at every island, then one priority queue over the whole slide."""

import math
from collections import Counter

import numpy as np

from slideseek.tasks.agents.checklist import closest_magnification
from slideseek.tasks.agents.first_look import plan_first_look
from slideseek.tasks.agents.records import Decision, Task
from slideseek.tasks.agents.review import Review
from slideseek.tasks.agents.spots import best_spot
from slideseek.tasks.agents.viewer import unread_tissue
from slideseek.tasks.slides.geometry import Plane

_ENOUGH_SUSPICIOUS_FIELDS = 6  # three for each half of the confidence check
_ENOUGH_POSITIVE_FIELDS = 2  # for each feature of a checklist
_SUSPECTED = 4  # the weight of evidence at which the middle magnification has nothing to add
_RUNG = 4  # the step from the middle magnification to the closest


class BuiltinSupervisor:
    def decide(self, review: Review) -> Decision:
        hypotheses = [f"{f.id}: {f.finding}" for f in review.ranked_fields()[:3] if f.shows_something]
        if not review.can_explore:
            return Decision(reasoning="The budget is spent.", hypotheses=hypotheses)
        if not review.rounds_this_run and (tasks := self._first_look(review)):
            reasoning = f"Nothing is known yet, so {len(tasks)} field(s) go to a first look at every island."
            return Decision(reasoning=reasoning, plan="Survey at low power.", tasks=tasks)
        if self._enough(review):
            return Decision(reasoning="Enough close views show the finding.", hypotheses=hypotheses, done=True)
        tasks = self._closer_looks(review)
        if not tasks:
            return Decision(
                reasoning="No tissue is left that is worth a closer view.", hypotheses=hypotheses, done=True
            )
        lead = (
            "the suspicious findings and the nuclear density point"
            if hypotheses
            else "the tissue is densest or least like the rest"
        )
        places = ", ".join(dict.fromkeys(review.chart.region_at(task.box) for task in tasks))
        reasoning = f"The evidence is not enough yet, so the next views go where {lead}."
        return Decision(reasoning=reasoning, hypotheses=hypotheses, plan=f"Look closer in {places}.", tasks=tasks)

    def _first_look(self, review: Review) -> list[Task]:
        budget = review.fields_left
        most = budget - math.ceil(budget / 3)  # islands come before detail, but never at the price of all high power
        wanted = min(most, max(1, round(budget * review.settings.survey_share)))
        return plan_first_look(review.chart, review.fields, wanted, most)

    def _enough(self, review: Review) -> bool:
        if features := review.checklist.features:
            found = Counter(
                name for f in review.fields for name, answer in f.answers.items() if answer.verdict == "yes"
            )
            return all(found[name] >= _ENOUGH_POSITIVE_FIELDS for name in features)
        return sum(f.power == "high" and f.lesion == "yes" for f in review.fields) >= _ENOUGH_SUSPICIOUS_FIELDS

    def _closer_looks(self, review: Review) -> list[Task]:
        chart, grid = review.chart, review.chart.grid
        closest = closest_magnification(review.checklist)
        middle = max(closest / _RUNG, 1.25)
        unread, unread_at_middle = (unread_tissue(chart, review.fields, power) for power in (closest, middle))
        # A small specimen can be read whole at high power, so the middle rung would be waste.
        small = unread.sum() * grid.cell**2 <= review.fields_left * chart.field_side(closest) ** 2
        budget = min(
            review.fields_left, max(2 * review.settings.explorers, math.ceil(review.fields_left / review.rounds_left))
        )
        evidence = self._evidence(review)
        weights = chart.interest * evidence
        mined = Counter(field.region for field in review.fields if field.power != "low" and not field.shows_something)
        features = "; ".join(review.checklist.features) or "cytological detail"
        tasks: list[Task] = []
        while budget and (
            spot := best_spot(chart, unread, weights * self._novelty(review, mined), chart.area, closest)
        ):
            box = chart.field_box(*spot, closest)
            task = Task(box=box, magnification=closest, features=features)
            is_suspected = evidence[grid.touching(box)].mean() > _SUSPECTED
            if budget > 1 and not (small or is_suspected) and unread_at_middle[grid.touching(box)].any():
                wide = chart.field_box(*spot, middle)
                if unread_at_middle[grid.window(wide)].sum() > grid.tissue[grid.window(wide)].sum() / 2:
                    task = Task(box=wide, magnification=middle, features=features, max_fields=2)
                    unread_at_middle[grid.window(wide)] = 0
            unread[grid.window(task.box)] = 0
            mined[chart.region_at(box)] += task.max_fields
            budget -= task.max_fields
            tasks.append(task)
        return tasks

    def _evidence(self, review: Review) -> Plane:
        """Weigh each cell by what the closest field over it suggested. A close find also raises its surroundings."""
        grid = review.chart.grid
        weights = np.ones_like(grid.tissue)
        for field in sorted(review.fields, key=lambda field: -field.downsample):
            if field.status == "described":
                suspicion = 1.0 if field.shows_something else max(field.suspicion, 0.0 if field.resolvable else 0.7)
                trust = {"low": 1.0, "medium": 3.0, "high": 3.0}[field.power]
                weights[grid.window(field.box)] = 4 ** (trust * (suspicion - 0.5))
        for field in review.fields:
            if field.power == "high" and field.shows_something:
                x, y, w, h = field.box
                weights[grid.window(field.box._replace(x=x - w, y=y - h, w=3 * w, h=3 * h))] = 32
        return weights

    def _novelty(self, review: Review, mined: Counter[str]) -> Plane:
        """An island is worth less with each look that found nothing, so that one cannot take the whole budget."""
        grid = review.chart.grid
        weights = np.ones_like(grid.tissue)
        for region in review.chart.regions:
            if mined[region.label]:
                weights[grid.touching(region.box)] = 1 / (1 + mined[region.label] / 4)
        return weights
