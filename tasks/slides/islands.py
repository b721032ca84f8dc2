"""From a tissue mask to labelled islands."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from shapely import MultiPolygon, Polygon

from slideseek.tasks.slides.geometry import Box, Plane, enclosing
from slideseek.tasks.slides.overview import Overview

_SMALLEST_FRAGMENT_UM = 70  # the side of a square of that area: a few dozen cells


@dataclass(frozen=True)
class Region:
    """Pieces of tissue whose boxes overlap. `box` and `outline` are in level-0 pixels."""

    label: str
    box: Box
    outline: MultiPolygon
    area_px: int
    area_mm2: float | None


def drop_specks(mask: Plane, overview: Overview) -> Plane:
    smallest = max(3, min(overview.length(_SMALLEST_FRAGMENT_UM), min(mask.shape) // 8)) ** 2
    contours, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for number, contour in enumerate(contours):
        # A contour runs through pixel centres, so half its length is area that it leaves out.
        if hierarchy[0, number, 3] < 0 and cv2.contourArea(contour) + cv2.arcLength(contour, True) / 2 + 1 < smallest:
            cv2.fillPoly(mask, [contour], 0)
    return mask


def find_regions(mask: Plane, overview: Overview, bounds: Box) -> list[Region]:
    pieces = [Box(*cv2.boundingRect(c)) for c in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]]
    regions = []
    for number, box in enumerate(in_reading_order(merge_overlapping(pieces)), start=1):
        part = mask[box.y : box.bottom, box.x : box.right]
        pixels, placed = cv2.countNonZero(part), overview.to_level0(box)
        area_mm2 = None if overview.mpp is None else pixels * overview.mpp**2 / 1e6
        outline = outline_of_mask(part, placed, overview.downsample)
        regions.append(Region(f"R{number}", placed.clip(bounds), outline, pixels * overview.downsample**2, area_mm2))
    return regions


def merge_overlapping(boxes: list[Box]) -> list[Box]:
    """Replace boxes that overlap with the box around them, until none do."""
    while len(boxes) > 1:
        shapes = shapely.box(*np.array([(b.x, b.y, b.right - 0.5, b.bottom - 0.5) for b in boxes]).T)
        first, second = shapely.STRtree(shapes).query(shapes)
        if len(first) == len(boxes):  # each box meets only itself
            break
        leader = np.arange(len(boxes))
        np.minimum.at(leader, first, second)
        while not np.array_equal(leader, leader[leader]):
            leader = leader[leader]
        groups: dict[int, list[Box]] = {}
        for box, group in zip(boxes, leader.tolist(), strict=True):
            groups.setdefault(group, []).append(box)
        boxes = [enclosing(group) for group in groups.values()]
    return boxes


def in_reading_order(boxes: list[Box]) -> list[Box]:
    """Sort into rows, then left to right. A box joins a row if it overlaps half of the height that they could share."""
    rows: list[list[Box]] = []
    top = bottom = 0
    for box in sorted(boxes, key=lambda box: (box.y, box.x)):
        if rows and min(bottom, box.bottom) - box.y >= min(box.h, bottom - top) / 2:
            rows[-1].append(box)
            bottom = max(bottom, box.bottom)
        else:
            rows.append([box])
            top, bottom = box.y, box.bottom
    return [box for row in rows for box in sorted(row)]


def outline_of_mask(mask: Plane, box: Box, downsample: float) -> MultiPolygon:
    # Doubling the mask gives every piece an area, even one that is a single pixel wide.
    doubled = cv2.resize(mask, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    contours, hierarchy = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings = []
    for contour in contours:
        simple = cv2.approxPolyDP(contour, 1.5, closed=True)
        rings.append(((simple if len(simple) > 3 else contour)[:, 0] + 0.5) * (downsample / 2) + (box.x, box.y))
    holes: dict[int, list[Plane]] = {}
    for ring, parent in zip(rings, hierarchy[0, :, 3].tolist(), strict=True):
        holes.setdefault(parent, []).append(ring)
    drawn = [Polygon(rings[number], holes.get(number)) for number in np.flatnonzero(hierarchy[0, :, 3] < 0).tolist()]
    valid = shapely.make_valid(MultiPolygon(drawn), method="structure", keep_collapsed=False)
    return MultiPolygon([part for part in shapely.get_parts(valid) if isinstance(part, Polygon)])
