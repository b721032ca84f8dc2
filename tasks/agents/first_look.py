"""The fewest fields that show every island once."""

import math

from slideseek.tasks.agents.chart import SURVEY_MAGNIFICATION, Chart
from slideseek.tasks.agents.records import FieldRecord, Task
from slideseek.tasks.slides import Box
from slideseek.tasks.slides.geometry import Plane, enclosing

_HIGHEST_MAGNIFICATION = 5.0
_RUNGS = (2.5, 1.25, SURVEY_MAGNIFICATION)


def plan_first_look(chart: Chart, fields: list[FieldRecord], wanted: int, most: int) -> list[Task]:
    """Use the closest view that needs at most `wanted` fields. Failing that, use up to `most`, fullest first."""
    islands = [region.box for region in chart.surveyed(fields) if not region.surveyed]
    if not islands:
        return []
    islands.sort(key=lambda box: -box.area)
    unseen = chart.grid.outside(field.box for field in fields)
    plans = []
    for lowest in _RUNGS:
        # One lattice over everything takes fewer fields when there are many small islands, as on a microarray.
        for boxes in (islands, [enclosing(islands)]):
            plan = _cover(chart, unseen.copy(), boxes, lowest)
            if len(plan) <= wanted:
                return plan
            plans.append(plan)
    shortest = min(plans, key=len)
    return sorted(shortest, key=lambda task: -unseen[chart.grid.window(task.box)].sum())[:most]


def _cover(chart: Chart, unseen: Plane, boxes: list[Box], lowest: float) -> list[Task]:
    """Tile each box with equal fields. None is squashed: the scale is the one at which its part just fits."""
    tasks = []
    for box in boxes:
        if not unseen[chart.grid.touching(box)].any():
            continue
        margin = 2 * chart.grid.cell
        columns, rows = (math.ceil(side / max(margin, chart.field_side(lowest) - margin)) for side in (box.w, box.h))
        width, height = box.w / columns, box.h / rows
        fitting = chart.scale.magnification_at(max(1.0, (max(width, height) + margin) / chart.field_px))
        magnification = max(SURVEY_MAGNIFICATION, math.floor(min(fitting, _HIGHEST_MAGNIFICATION) * 100) / 100)
        for row in range(rows):
            for column in range(columns):
                field = chart.field_box(box.x + (column + 0.5) * width, box.y + (row + 0.5) * height, magnification)
                if unseen[chart.grid.window(field)].any():
                    unseen[chart.grid.window(field)] = 0
                    tasks.append(Task(box=field, magnification=magnification, features="architecture", by_loop=True))
    return tasks
