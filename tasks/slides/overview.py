"""A small picture of the whole scan, always made from the pyramid and never from a label or macro image."""

from dataclasses import dataclass

import numpy as np

from slideseek.tasks.slides.errors import UnreadableRegionError
from slideseek.tasks.slides.geometry import Box, Pixels, Plane, canvas, paste
from slideseek.tasks.slides.slide import Slide

_MAX_PIXELS = 8.4e6
_ENOUGH_PIXELS = 2.1e6  # when the scale is unknown
_COARSEST_MPP = 11.3  # the geometric middle of 8 and 16, so the overview is as near 8 as the pyramid allows
_MIN_SIDE = 700


@dataclass(frozen=True)
class Overview:
    pixels: Pixels  # as stored, without ICC conversion
    box: Box  # the level-0 area shown
    downsample: int
    mpp: float | None
    unread: list[Box]  # damaged level-0 areas, drawn as background

    def to_level0(self, box: Box) -> Box:
        unit = self.downsample
        return Box(self.box.x + box.x * unit, self.box.y + box.y * unit, box.w * unit, box.h * unit)

    def blank_mask(self) -> Plane:
        return np.zeros(self.pixels.shape[:2], np.uint8)

    def length(self, micrometres: float) -> int:
        """Return a length in overview pixels. With no scale, the overview is taken to be 20 mm long."""
        return max(1, round(micrometres / (self.mpp or 20_000 / max(self.pixels.shape))))


def read_overview(slide: Slide) -> Overview:
    level = slide.level(_overview_level(slide))
    frame = slide.bounds.scaled(1 / level.downsample)
    unread = []
    try:
        pixels = level.read(frame)
    except UnreadableRegionError:
        pixels = canvas(frame, slide.background)
        cells = [cell.clip(frame) for cell in frame.cells(level.chunk, level.chunk)]
        for cell in cells:
            try:
                paste(pixels, frame, level.read(cell), cell)
            except UnreadableRegionError:
                unread.append(cell.scaled(level.downsample).clip(slide.bounds))
        if len(unread) == len(cells):
            raise
    unit = level.downsample
    return Overview(pixels, frame.scaled(unit), unit, slide.scale.mpp_at(unit), unread)


def _overview_level(slide: Slide) -> int:
    def too_fine(downsample: int) -> bool:
        pixels = slide.bounds.area / downsample**2
        if pixels > _MAX_PIXELS:
            return True
        if max(slide.bounds.w, slide.bounds.h) / downsample < 2 * _MIN_SIDE:
            return False
        return pixels > _ENOUGH_PIXELS * 2 if slide.mpp is None else slide.mpp * downsample * 2 <= _COARSEST_MPP

    number = 0
    while too_fine(1 << number):
        number += 1
    return number
