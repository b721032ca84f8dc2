"""Seeded random fields, on tissue or on an annotation."""

from collections.abc import Callable, Iterator

import numpy as np
import shapely

from slideseek.tasks.slides.geometry import Box
from slideseek.tasks.slides.slide import Slide
from slideseek.tasks.slides.tissue_map import TissueMap

_TRIES_PER_FIELD = 60


def outline_of(box: Box) -> shapely.Polygon:
    return shapely.box(box.x, box.y, box.right, box.bottom)


def share_covered(box: Box, area: shapely.Geometry) -> float:
    return float(shapely.area(shapely.intersection(outline_of(box), area))) / box.area


def tissue_points(grid: TissueMap, rng: np.random.Generator) -> Callable[[], tuple[float, float]]:
    cells = np.argwhere(grid.tissue >= grid.tissue.max() / 2)
    return lambda: grid.centre_of(*cells[rng.integers(len(cells))] + rng.uniform(-0.5, 0.5, 2))


def points_in(area: shapely.Geometry, rng: np.random.Generator) -> Callable[[], tuple[float, float]]:
    """Uniform over the area, however scattered its parts."""
    triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(area))
    weights = shapely.area(triangles) / shapely.area(triangles).sum()

    def draw() -> tuple[float, float]:
        x, y = rng.dirichlet([1, 1, 1]) @ shapely.get_coordinates(triangles[rng.choice(len(triangles), p=weights)])[:3]
        return x, y

    return draw


def sample_boxes(
    slide: Slide, side: int, count: int, centre: Callable[[], tuple[float, float]], accept: Callable[[Box], bool]
) -> Iterator[Box]:
    """Yield up to `count` squares of `side` level-0 pixels, moved inside the scan where they fit."""
    bounds = slide.bounds
    for _ in range(count * _TRIES_PER_FIELD):
        x, y = centre()
        left, top = min(x - side / 2, bounds.right - side), min(y - side / 2, bounds.bottom - side)
        if count and accept(box := Box(int(max(left, bounds.x)), int(max(top, bounds.y)), side, side)):
            count -= 1
            yield box
        if not count:
            return
