"""Choosing where to look next on a plane of weights."""

import cv2
import numpy as np

from slideseek.tasks.agents.chart import Chart
from slideseek.tasks.agents.viewer import REDUNDANT_SHARE
from slideseek.tasks.slides import Box
from slideseek.tasks.slides.geometry import Plane


def best_spot(
    chart: Chart, unread: Plane, weights: Plane, inside: Box, magnification: float
) -> tuple[float, float] | None:
    """Return the point in a box whose field holds the most weight; None if every field there is read or glass.

    Weight is summed over tissue, so a thin core loses to a solid piece but is never ruled out.
    """
    grid, side = chart.grid, chart.field_side(magnification)
    rows, columns = around = grid.touching(
        Box(inside.x - side, inside.y - side, inside.w + 2 * side, inside.h + 2 * side)
    )
    kernel = (max(1, round(side / grid.cell)),) * 2
    left = unread[around]
    if not left.any():
        return None
    score, fresh, whole = (
        cv2.boxFilter(plane, cv2.CV_32F, kernel, normalize=False, borderType=cv2.BORDER_CONSTANT)
        for plane in (left * weights[around], left, grid.tissue[around])
    )
    allowed = np.zeros(grid.tissue.shape, bool)
    allowed[grid.touching(inside)] = True
    # The margin over the viewer's own test allows for fields that it slides back inside the scan.
    usable = allowed[around] & (left > 0) & (fresh > (1.1 - REDUNDANT_SHARE) * whole)
    if not usable.any():
        return None
    # Among equal fields, take the middle one, so that a small fragment ends up centred.
    ties = np.argwhere(usable & (score >= score[usable].max() * 0.999))
    row, column = ties[np.abs(ties - ties.mean(axis=0)).sum(axis=1).argmin()]
    x, y = grid.centre_of(rows.start + row, columns.start + column)
    area = chart.area
    return float(np.clip(x, area.x, area.right - 1)), float(np.clip(y, area.y, area.bottom - 1))
