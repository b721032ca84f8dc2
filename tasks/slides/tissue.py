"""Tell tissue from glass and pen in an overview. Missing tissue costs more than including glass, so recall wins."""

from dataclasses import dataclass

import cv2
import numpy as np

from slideseek.tasks.slides.geometry import Pixels, Plane
from slideseek.tasks.slides.overview import Overview

_DEFAULT_GLASS = (245.0, 245.0, 245.0)
_STAIN_LIMITS = (5.0, 12.0)  # absolute limits on the adaptive threshold, for images with only one class
_LEAST_DARKNESS = 9  # stain absorbs light; a compression artefact only shifts the hue
_SMOOTH_INK = 4
_SMOOTHING_UM, _GAP_UM, _GRAIN_UM, _HOLE_UM = 20, 60, 80, 400
_FAT_WALL_UM, _FAT_REACH_UM = 200, 500
_SHORTEST_MARK_UM, _WIDEST_STROKE_UM = 400, 2000


@dataclass(frozen=True)
class Detection:
    tissue: Plane
    pen: Plane
    balanced: Pixels  # the overview with its glass made white


def is_dark_field(pixels: Pixels) -> bool:
    """Fluorescence is signal on black. A brightfield scan shows bright glass or tissue even beside black margins."""
    darkest = _sample(pixels).min(axis=0)
    return bool(np.mean(darkest < 30) > 0.5 and np.mean(darkest > 120) < 0.01)


def detect_tissue(overview: Overview) -> Detection:
    glass, noise = _estimate_glass(overview.pixels)
    balanced = cv2.transform(overview.pixels, np.diag(255 / glass))
    # Smoothing the colours first lets compression noise on glass cancel out.
    smoothing = max(3, min(overview.length(_SMOOTHING_UM), 15)) | 1
    colours = _Colours(cv2.blur(balanced, (smoothing, smoothing)))
    tissue = _find_stain(colours, float(np.clip(4 * noise, *_STAIN_LIMITS)))
    tissue |= _find_texture(colours, balanced, overview)
    pen, widest = _find_pen(overview, colours, balanced)
    if widest:
        margin = smoothing + 1
        inked: Plane = cv2.dilate(pen, _square(2 * margin))
        tissue = _close(tissue & ~inked, _span(overview, _GAP_UM))
        # Ink with tissue on both sides lies on tissue.
        tissue |= inked & _close(_open(tissue, 2 * margin), widest + 4 * margin)
    else:
        inked, tissue = pen, _close(tissue, _span(overview, _GAP_UM))
    tissue |= _find_fat(tissue, overview) & ~inked
    return Detection(_fill_holes(tissue, overview.length(_HOLE_UM) ** 2), pen, balanced)


class _Colours:
    def __init__(self, pixels: Pixels) -> None:
        self.red, self.green, self.blue = cv2.split(pixels)
        self.brightest = cv2.max(cv2.max(self.red, self.green), self.blue)
        self.darkness: Plane = cv2.bitwise_not(cv2.min(cv2.min(self.red, self.green), self.blue))
        self.chroma = cv2.subtract(self.brightest, cv2.bitwise_not(self.darkness))


def _find_stain(colours: _Colours, threshold: float) -> Plane:
    """Shadows, dust and coverslip edges are grey, so colour is the sign of stain, unless the scan has none."""
    scanned = _above(colours.brightest, 20)  # some scanners store unscanned areas as black
    if not cv2.countNonZero(colours.chroma):
        return _above(colours.darkness, 2 * threshold) & scanned
    return _above(colours.chroma, threshold) & _above(colours.darkness, _LEAST_DARKNESS) & scanned


def _find_texture(colours: _Colours, balanced: Pixels, overview: Overview) -> Plane:
    """A faint counterstain can be as grey as a shadow, but it is grainy over an area, which no shadow or edge is."""
    span = _span(overview, _GRAIN_UM) + 2
    grain = cv2.blur(cv2.absdiff(cv2.extractChannel(balanced, 1), colours.green), (span, span))
    return _open(_above(grain, 1) & _above(colours.darkness, _LEAST_DARKNESS), span + 2)


def _span(overview: Overview, micrometres: float) -> int:
    """Return a length in overview pixels, capped so that a small crop of a slide keeps its shapes."""
    return max(3, min(overview.length(micrometres), max(overview.pixels.shape) // 30))


def _find_fat(tissue: Plane, overview: Overview) -> Plane:
    """Fat is a lace of thin walls around white cells. Join the walls, without joining solid pieces to each other."""
    wall = _span(overview, _FAT_WALL_UM)
    lace = cv2.subtract(tissue, cv2.dilate(_open(tissue, wall), _square(wall)))
    reach = _span(overview, _FAT_REACH_UM)
    return _close(lace, reach) & _above(cv2.blur(lace, (reach, reach)), 255 * 0.08)


def _sample(pixels: Pixels) -> Pixels:
    """Return a row for each channel, which NumPy reduces over far faster than a row for each pixel."""
    step = max(1, int(np.sqrt(pixels.shape[0] * pixels.shape[1] / 40_000)))
    return pixels[::step, ::step].reshape(-1, 3).T.astype(np.int16, order="C")


def _estimate_glass(pixels: Pixels) -> tuple[Plane, float]:
    """Return the colour of the glass, and the noise in its chroma."""
    sample = _sample(pixels)
    red, green, blue = sample
    darkest = sample.min(axis=0)
    # Glass is bright and may be tinted, but is never pink.
    is_glass = (darkest > 170) & (np.ptp(sample, axis=0) < 24) & (green >= np.minimum(red, blue) - 5)
    scanned = is_glass & (darkest < 255)  # pure white is padding or an unscanned area
    if scanned.sum() > 0.2 * is_glass.sum():
        is_glass = scanned
    if is_glass.mean() < 0.01:
        return np.array(_DEFAULT_GLASS), 2.0
    # Pale tissue can outnumber the glass, but is never the brighter of the two.
    brightness = sample.mean(axis=0)
    glass = sample.compress(
        is_glass & (brightness >= np.quantile(brightness[is_glass], 0.9, method="lower") - 10), axis=1
    )
    colour = np.quantile(glass, 0.5, axis=1, method="lower")
    return colour, float(np.quantile(np.ptp(glass - colour[:, None], axis=0), 0.5, method="lower")) / 2


def _find_pen(overview: Overview, colours: _Colours, balanced: Pixels) -> tuple[Plane, int]:
    """Return the ink, and the width of its widest stroke.

    Ink has a pen's colour, and is smooth and narrow. Tissue in a green or blue special stain is neither.
    """
    red, green, blue = colours.red, colours.green, colours.blue
    is_green = _above(cv2.subtract(green, red), 12) & ~_above(cv2.subtract(blue, green), 12)
    is_navy = ~_above(cv2.max(red, green), 45)
    is_blue = _above(cv2.subtract(blue, red), 50) & ~_above(cv2.subtract(red, green), 14) | is_navy
    is_black = ~_above(colours.brightest, 100) & ~_above(colours.chroma, 28)
    is_red = _above(cv2.subtract(red, cv2.max(green, blue)), 125)
    coloured = _close(is_green | is_blue | is_black | is_red, 3)
    pen, widest = overview.blank_mask(), 0
    for contour in cv2.findContours(coloured, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, w, h = cv2.boundingRect(contour)
        if max(w, h) < max(8, overview.length(_SHORTEST_MARK_UM)):
            continue
        window = np.s_[y : y + h, x : x + w]
        mark = np.zeros((h, w), np.uint8)
        cv2.drawContours(mark, [contour], -1, 255, cv2.FILLED, offset=(-x, -y))
        mark &= coloured[window]
        depth = cv2.distanceTransform(np.pad(mark, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
        width = int(2 * depth.max())
        core = depth >= max(2, width / 4)
        if core.any() and width <= overview.length(_WIDEST_STROKE_UM):
            shade = np.ascontiguousarray(balanced[window][..., 1])
            if np.median(cv2.absdiff(shade, cv2.medianBlur(shade, 5))[core]) <= _SMOOTH_INK:
                pen[window] |= mark
                widest = max(widest, width)
    return pen, widest


def _above(plane: Plane, threshold: float) -> Plane:
    return cv2.threshold(plane, threshold, 255, cv2.THRESH_BINARY)[1]


def _square(side: int) -> Plane:
    return np.ones((side | 1, side | 1), np.uint8)


def _open(mask: Plane, width: int) -> Plane:
    return cv2.morphologyEx(mask, cv2.MORPH_OPEN, _square(width))


def _close(mask: Plane, gap: int) -> Plane:
    # Without the padding, OpenCV would also close the gap between tissue and the image's edge.
    return cv2.morphologyEx(np.pad(mask, gap), cv2.MORPH_CLOSE, _square(gap))[gap:-gap, gap:-gap].copy()


def _fill_holes(mask: Plane, largest: float) -> Plane:
    contours, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for number, contour in enumerate(contours):
        if hierarchy[0, number, 3] >= 0 and cv2.contourArea(contour) <= largest:
            cv2.fillPoly(mask, [contour], 255)
    return mask
