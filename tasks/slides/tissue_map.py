"""A coarse grid of how much tissue lies where, and how dense its nuclei are."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from slideseek.tasks.slides.geometry import Box, Pixels, Plane, shrink
from slideseek.tasks.slides.overview import Overview

# Optical densities of haematoxylin, eosin and DAB in red, green and blue (Ruifrok and Johnston, 2001).
_STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
_HAEMATOXYLIN = np.linalg.inv(_STAINS)[:, 0]
_OPTICAL_DENSITY = -np.log10(np.maximum(np.arange(256), 1) / 255).astype(np.float32)
_SOLID_NUCLEI = 0.8  # the haematoxylin density that maps to 1
_NO_NUCLEI = 1e-6  # so that a density of 0 means glass or ink, and never tissue that is all eosin


@dataclass(frozen=True)
class TissueMap:
    """Cells of `cell` level-0 pixels from the corner of `box`. Both planes run from 0 to 1."""

    box: Box
    cell: int
    tissue: Plane
    density: Plane
    novelty: Plane | None = None  # screening adds it; a plain survey does not pay for it

    def window(self, box: Box) -> tuple[slice, slice]:
        """Return the index of the cells whose centres lie in a level-0 box."""

        def span(start: int, stop: int) -> slice:
            return slice(max(0, math.ceil(start / self.cell - 0.5)), max(0, math.ceil(stop / self.cell - 0.5)))

        return span(box.y - self.box.y, box.bottom - self.box.y), span(box.x - self.box.x, box.right - self.box.x)

    def touching(self, box: Box) -> tuple[slice, slice]:
        """Return the index of every cell that a level-0 box touches."""
        half = self.cell // 2
        return self.window(Box(box.x - half + 1, box.y - half + 1, box.w + 2 * half - 1, box.h + 2 * half - 1))

    def centre_of(self, row: float, column: float) -> tuple[float, float]:
        return self.box.x + (column + 0.5) * self.cell, self.box.y + (row + 0.5) * self.cell

    def has_tissue(self, box: Box) -> bool:
        return bool(self.tissue[self.touching(box)].any())

    def mean_density(self, box: Box) -> float:
        window = self.touching(box)
        return float((self.density[window] * self.tissue[window]).sum() / max(self.tissue[window].sum(), 1e-6))

    def outside(self, boxes: Iterable[Box]) -> Plane:
        """Return the tissue plane with these boxes cleared."""
        left = self.tissue.copy()
        for box in boxes:
            left[self.window(box)] = 0
        return left

    def share_within(self, boxes: Iterable[Box]) -> float:
        total = float(self.tissue.sum(dtype=np.float64))
        return 1 - float(self.outside(boxes).sum(dtype=np.float64)) / total if total else 0.0


def build_tissue_map(
    overview: Overview, balanced: Pixels, tissue: Plane, pen: Plane, nuclei: Plane | None = None
) -> TissueMap:
    """`nuclei` is a driver's density, in place of the unmixed haematoxylin."""
    factor = min(8, max(2, 128 // overview.downsample))
    density = _haematoxylin(shrink(balanced, factor)) if nuclei is None else shrink(nuclei, factor)
    share = shrink(tissue, factor).astype(np.float32) / 255
    # Ink unmixes as haematoxylin, and it often marks the answer.
    density = np.clip(density, _NO_NUCLEI, 1) * ((share > 0) & (shrink(pen, factor) == 0))
    return TissueMap(overview.box, overview.downsample * factor, share, density)


def _haematoxylin(pixels: Pixels) -> Plane:
    optical = cv2.LUT(pixels, _OPTICAL_DENSITY)
    return cv2.transform(optical, _HAEMATOXYLIN[np.newaxis] / _SOLID_NUCLEI).reshape(optical.shape[:2])
