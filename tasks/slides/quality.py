"""Heuristic flags for blur, pen and folds."""

from dataclasses import dataclass

import cv2
import numpy as np

from slideseek.tasks.slides.errors import UnreadableRegionError
from slideseek.tasks.slides.geometry import Box, Pixels, Plane, shrink
from slideseek.tasks.slides.overview import Overview
from slideseek.tasks.slides.slide import Slide
from slideseek.tasks.slides.tissue import Detection
from slideseek.tasks.slides.tissue_map import TissueMap

_BLUR_SAMPLES, _BLUR_SAMPLE_SIDE = 12, 192
_SHARP = 0.2  # the least share of a sample's contrast that slight smoothing must remove


@dataclass(frozen=True)
class Quality:
    """Shares from 0 to 1: of the sampled spots for blur, and of the tissue's area for pen and folds."""

    blur: float | None
    pen: float
    folds: float

    @property
    def flags(self) -> list[str]:
        found = {"blur": (self.blur or 0) >= 0.25, "pen": self.pen >= 0.005, "folds": self.folds >= 0.005}
        return [name for name, present in found.items() if present]


def assess_quality(slide: Slide, overview: Overview, detection: Detection, grid: TissueMap) -> Quality:
    tissue, pen = cv2.countNonZero(detection.tissue), cv2.countNonZero(detection.pen)
    if not tissue:
        return Quality(None, float(pen > 0), 0.0)
    return Quality(_blurred_share(slide, grid), min(1.0, pen / tissue), _folded_share(overview, detection))


def sharpness(pixels: Pixels) -> float | None:
    """Return the share of local contrast that slight smoothing removes; None where there is too little to judge."""
    green = np.ascontiguousarray(pixels[..., 1], np.float32)
    if green.std() < 4:
        return None
    before, after = (
        float(np.square(np.diff(plane, axis=0)).mean() + np.square(np.diff(plane, axis=1)).mean())
        for plane in (green, cv2.GaussianBlur(green, (0, 0), 1.0))
    )
    return 1 - after / before


def _blurred_share(slide: Slide, grid: TissueMap) -> float | None:
    solid = np.argwhere(grid.tissue >= grid.tissue.max() * 0.9)
    # Near 1 mpp, sharp tissue has detail in single pixels whatever the scanner.
    level = slide.level(max(0, round(np.log2(slide.scale.downsample_for(10)))) if slide.mpp else 0)
    scores, sampled = [], set()
    for row, column in solid[np.linspace(0, len(solid) - 1, _BLUR_SAMPLES + 2)[1:-1].astype(int)]:
        x, y = (int(value / level.downsample) for value in grid.centre_of(row, column))
        half = _BLUR_SAMPLE_SIDE // 2
        chunk = next(Box(x, y, 1, 1).cells(level.chunk, level.chunk))  # so that few of the file's tiles are decoded
        if chunk in sampled:
            continue
        sampled.add(chunk)
        box = Box(x - half, y - half, 2 * half, 2 * half).clip(chunk).clip(level.extent)
        try:
            scores.append(sharpness(level.read(box, cached=False)) if min(box.w, box.h) > 8 else None)
        except UnreadableRegionError:
            continue
    judged = [score < _SHARP for score in scores if score is not None]
    return sum(judged) / len(judged) if judged else None


def _folded_share(overview: Overview, detection: Detection) -> float:
    """A fold doubles the section, so it is a long, narrow band about twice as dense as the tissue around it."""
    green: Plane = shrink(np.ascontiguousarray(detection.balanced[..., 1]), 2)
    tissue = shrink(detection.tissue & ~detection.pen, 2) == 255
    if not tissue.any():
        return 0.0
    typical = float(np.quantile(green[tissue][::7], 0.25, method="lower")) / 255
    dense = ((green < 255 * typical**2) & tissue).astype(np.uint8)
    area = 0.0
    for contour in cv2.findContours(dense, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        if len(contour) >= 4:
            width, length = sorted(cv2.minAreaRect(contour)[1])
            if length >= overview.length(400) / 2 and length >= 4 * width:
                area += cv2.contourArea(contour)
    return area / int(np.count_nonzero(tissue))
