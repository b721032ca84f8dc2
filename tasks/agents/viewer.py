"""The slide viewer that every explorer uses. It refuses what the rules forbid, whatever the explorer is."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from slideseek.models.interface import Picture
from slideseek.tasks.agents.chart import SURVEY_MAGNIFICATION, Chart
from slideseek.tasks.agents.inspector import Inspector
from slideseek.tasks.agents.records import FieldRecord, Task
from slideseek.tasks.slides import Box, Slide, UnreadableRegionError
from slideseek.tasks.slides.drawing import encode_jpeg
from slideseek.tasks.slides.geometry import Plane

REDUNDANT_SHARE = 0.7
MAX_MAGNIFICATION = 100.0

Guard = Callable[[], AbstractContextManager[object]]  # wraps each use of the slide's reader, which may hang


class BadRequestError(Exception):
    """The message tells the agent how to correct its request."""


def check_place(chart: Chart, box: Box, magnification: float) -> None:
    area = chart.area
    if not SURVEY_MAGNIFICATION <= magnification <= MAX_MAGNIFICATION:
        raise BadRequestError(f"the magnification must be from {SURVEY_MAGNIFICATION:g} to {MAX_MAGNIFICATION:g}")
    if box.w <= 0 or box.h <= 0:
        raise BadRequestError("the width and height must be positive")
    if not box.clip(area).area:
        raise BadRequestError(
            f"x={box.x}, y={box.y} is outside the {'region under review' if chart.scope else 'slide'}; "
            f"x runs from {area.x} to {area.right} and y from {area.y} to {area.bottom}"
        )


def check_tissue(chart: Chart, box: Box) -> None:
    if not chart.grid.has_tissue(box):
        x, y = box.centre
        nearest = min(chart.regions, key=lambda r: (r.box.centre[0] - x) ** 2 + (r.box.centre[1] - y) ** 2)
        raise BadRequestError(
            f"there is only glass around x={x:.0f}, y={y:.0f}; the nearest tissue is {nearest.label}, "
            f"in x={nearest.box.x}-{nearest.box.right}, y={nearest.box.y}-{nearest.box.bottom}"
        )


def unread_tissue(chart: Chart, fields: list[FieldRecord], magnification: float) -> Plane:
    """Return the tissue plane less what was tried at this magnification or higher. Coarser looks do not count."""
    downsample = chart.scale.downsample_for(magnification) * 1.01
    return chart.grid.outside(record.box for record in fields if record.downsample <= downsample)


def picture_of(record: FieldRecord, jpeg: bytes) -> Picture:
    return Picture(jpeg, {"field": record.id, "box": list(record.box), "mpp": record.mpp})


@dataclass
class Viewer:
    slide: Slide
    chart: Chart
    task: Task
    round: int
    earlier: list[FieldRecord]
    inspector: Inspector | None
    guard: Guard
    fields: list[FieldRecord] = field(default_factory=list)
    images: dict[str, bytes] = field(default_factory=dict)

    @property
    def fields_left(self) -> int:
        return self.task.max_fields - len(self.fields)

    def unread(self, magnification: float) -> Plane:
        return unread_tissue(self.chart, self.earlier + self.fields, magnification)

    def look(self, x: float, y: float, magnification: float, *, even_if_read: bool = False) -> FieldRecord:
        """View the field centred on a level-0 point."""
        chart = self.chart
        if self.fields_left <= 0:
            raise BadRequestError("this task has no fields left")
        check_place(chart, Box(int(x), int(y), 1, 1), magnification)
        box = chart.field_box(x, y, magnification)
        check_tissue(chart, box)
        window = chart.grid.window(box)
        if (
            not even_if_read
            and self.unread(magnification)[window].sum() < (1 - REDUNDANT_SHARE) * chart.grid.tissue[window].sum()
        ):
            raise BadRequestError("most of that field has been viewed at this magnification or higher; move or zoom in")
        downsample = chart.scale.downsample_for(magnification)
        mpp = chart.scale.mpp_at(downsample)
        record = FieldRecord(
            id=f"F{self.task.number}.{len(self.fields) + 1}",
            box=box,
            mpp=mpp and round(mpp, 6),
            downsample=downsample,
            power=chart.scale.power(downsample),
            region=chart.region_at(box),
            round=self.round,
            density=round(chart.grid.mean_density(box), 4),
            status="picked",
        )
        self._read(record)
        self.fields.append(record)
        return record

    def _read(self, record: FieldRecord) -> None:
        box, downsample = record.box, record.downsample
        size = max(1, round(box.w / downsample)), max(1, round(box.h * self.chart.scale.aspect / downsample))
        try:
            width, height = (min(side, self.chart.field_px) for side in size)
            # Only low-power fields overlap. Caching the rest would write terabytes a night, and never read them.
            with self.guard():
                view = self.slide.read_field(
                    box.x, box.y, width, height, downsample=downsample, cached=record.power == "low"
                )
        except UnreadableRegionError:
            record.status, record.problem = "unread", "the slide is damaged here"
            return
        record.box, jpeg = view.box.clip(self.chart.area), encode_jpeg(view.pixels)
        if self.inspector:
            self.inspector.inspect(record, picture_of(record, jpeg))
        self.images[record.id] = jpeg
