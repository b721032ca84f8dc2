"""A cheap prior for the search: how unlike the rest of its own slide each part of the tissue is.

Lesions that are no denser than their surroundings still differ in colour and texture. It needs no model or training.
"""

import math
from contextlib import suppress

import cv2
import numpy as np

from slideseek.tasks.slides.errors import UnreadableRegionError
from slideseek.tasks.slides.geometry import Box, Pixels, Plane, shrink
from slideseek.tasks.slides.slide import Slide
from slideseek.tasks.slides.tissue_map import TissueMap

_MAGNIFICATION = 5  # the lowest at which single nuclei still give texture
_MOST_PIXELS = 70e6  # read at that scale; more tissue than this is read more coarsely
_BLOCK_PX = 1792
_NEIGHBOURHOOD_UM = 450
_FEWEST_CELLS = 400
_FEATURES = 8


def novelty_map(slide: Slide, grid: TissueMap) -> Plane:
    """Return a plane like `grid.tissue`, from 0 for typical tissue to 1 for the most unusual."""
    inner = cv2.erode(grid.tissue, np.ones((3, 3)), borderValue=[0]) > 0.99
    solid = inner & (grid.density > 0)  # edges and ink are always unusual
    if solid.sum() < _FEWEST_CELLS:
        return np.zeros_like(grid.tissue)
    features, solid = _measure(slide, grid, solid)
    spread = _NEIGHBOURHOOD_UM / (slide.mpp or 0.5) / grid.cell
    # A mirrored border would count the cells near the slide's edge twice.
    weight, *sums = (
        cv2.GaussianBlur(plane * solid, (0, 0), spread, borderType=cv2.BORDER_CONSTANT)
        for plane in (np.ones_like(features[0]), *features)
    )
    local = np.dstack(sums) / np.maximum(weight, 1e-3)[..., None]
    values = typical = local[solid].astype(np.float64)
    if len(values) < _FEWEST_CELLS:
        return np.zeros_like(grid.tissue)
    for _ in range(4):  # refitted without its outliers, so that a lesion does not define what is typical
        centred = values - typical.mean(axis=0)
        covariance = np.cov(typical.T)
        inverse = np.linalg.pinv(covariance + 1e-4 * np.diag(np.diag(covariance)))
        # An average over fewer cells strays further by chance.
        distances = np.sqrt(np.maximum(0, ((centred @ inverse) * centred).sum(axis=1) * weight[solid]))
        typical = values[distances <= np.quantile(distances, 0.85)]
    floor = np.median(distances)
    novelty = np.zeros_like(grid.tissue)
    novelty[solid] = np.maximum(0, distances - floor) / max(distances.max() - floor, floor, 1e-6)
    return cv2.dilate(novelty, np.ones((3, 3)))


def _measure(slide: Slide, grid: TissueMap, solid: Plane) -> tuple[Plane, Plane]:
    """Return (features, rows, columns), and the solid cells that could be read."""
    wanted = max(slide.scale.downsample_for(_MAGNIFICATION), math.sqrt(solid.sum() * grid.cell**2 / _MOST_PIXELS))
    level = slide.level(round(math.log2(min(wanted, grid.cell / 2))))
    cell = grid.cell // level.downsample
    features, read = np.zeros((_FEATURES, *solid.shape), np.float32), np.zeros_like(solid)
    whole, step = Box(0, 0, *solid.shape[::-1]), max(1, _BLOCK_PX // cell // 2)
    for block in (block.clip(whole) for block in whole.cells(step, step)):
        window = block.within(whole)
        if solid[window].any():
            x, y = grid.box.x // level.downsample + block.x * cell, grid.box.y // level.downsample + block.y * cell
            with suppress(UnreadableRegionError):
                features[:, window[0], window[1]] = _describe(
                    level.read(Box(x, y, block.w * cell, block.h * cell), cached=False), cell
                )
                read[window] = True
    return features, solid & read


def _describe(pixels: Pixels, cell: int) -> Plane:
    """For each cell: mean colour, contrast at two scales, and how much is nucleus, lumen and bluish."""
    red, green, blue = cv2.split(pixels)
    smooth = cv2.blur(red, (3, 3))
    planes = [red, green, blue, cv2.absdiff(red, smooth), cv2.absdiff(smooth, cv2.blur(red, (11, 11)))]
    planes += [cv2.inRange(red, 0, 140), cv2.inRange(green, 215, 255), cv2.subtract(blue, red)]
    return np.stack([shrink(shrink(plane, min(2, cell)).astype(np.float32), max(1, cell // 2)) for plane in planes])
