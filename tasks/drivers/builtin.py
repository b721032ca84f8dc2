"""The driver that is always there. It needs no model."""

from collections.abc import Callable

import cv2
import numpy as np

from slideseek.configs.drivers import Feature
from slideseek.tasks.drivers.interface import View
from slideseek.tasks.slides.geometry import Plane
from slideseek.tasks.slides.overview import Overview
from slideseek.tasks.slides.tissue import detect_tissue
from slideseek.tasks.slides.tissue_map import build_tissue_map

_COLOUR_TOLERANCE = (22, 10, 10)  # in 8-bit Lab


class BuiltinDriver:
    local = True

    def __init__(self) -> None:
        self.features: dict[Feature, Callable[[View], Plane]] = {
            "tissue-mask": lambda view: detect_tissue(_as_overview(view)).tissue,
            "cellularity": _cellularity,
            "segment": _grow_from_point,
        }


def _as_overview(view: View) -> Overview:
    return Overview(view.pixels, view.box, max(1, round(view.box.w / view.pixels.shape[1])), view.mpp, [])


def _cellularity(view: View) -> Plane:
    found = detect_tissue(overview := _as_overview(view))
    return build_tissue_map(overview, found.balanced, found.tissue, found.pen).density


def _grow_from_point(view: View) -> Plane:
    """Return the connected area whose smoothed colour is like the point's."""
    assert view.point
    colours = cv2.cvtColor(cv2.GaussianBlur(view.pixels, (0, 0), max(view.pixels.shape) / 400), cv2.COLOR_RGB2Lab)
    mask = np.zeros((colours.shape[0] + 2, colours.shape[1] + 2), np.uint8)
    flags = 4 | cv2.FLOODFILL_MASK_ONLY | cv2.FLOODFILL_FIXED_RANGE | 255 << 8
    cv2.floodFill(colours, mask, view.point, 0, _COLOUR_TOLERANCE, _COLOUR_TOLERANCE, flags)
    return mask[1:-1, 1:-1]
