"""The explorer that needs no LLM."""

from dataclasses import dataclass

from slideseek.tasks.agents.records import FieldRecord
from slideseek.tasks.agents.spots import best_spot
from slideseek.tasks.agents.viewer import BadRequestError, Viewer
from slideseek.tasks.slides import Box


@dataclass(frozen=True)
class BuiltinExplorer:
    """Tiles its box at the magnification asked for, best field first, and zooms in on whatever is not settled."""

    closest: float

    def explore(self, viewer: Viewer) -> tuple[str, list[str]]:
        task = viewer.task
        while viewer.fields_left and (field := self._look_in(viewer, task.box, task.magnification)):
            if viewer.fields_left and (field.shows_something or not field.resolvable):
                self._look_in(viewer, field.box.clip(task.box), self.closest)
        while viewer.fields_left and self._look_in(viewer, task.box, max(self.closest, task.magnification)):
            pass
        key = [field.id for field in viewer.fields if field.status == "described" and field.shows_something]
        return f"{len(viewer.fields)} field(s) viewed, {len(key)} suspicious.", key

    def _look_in(self, viewer: Viewer, box: Box, magnification: float) -> FieldRecord | None:
        chart = viewer.chart
        unread = viewer.unread(magnification)
        fits = max(box.w, box.h) <= chart.field_side(magnification) + 1
        if fits and not unread[chart.grid.touching(box)].any():
            return None
        spot = box.centre if fits else best_spot(chart, unread, chart.interest, box, magnification)
        try:
            # A planned field may overlap others and still hold the only look at some fragment.
            planned = fits and not viewer.fields and viewer.task.by_loop
            return viewer.look(*spot, magnification, even_if_read=planned) if spot else None
        except BadRequestError:
            return None
