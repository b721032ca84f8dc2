"""Rectangles, and resampling between pixel grids."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels: TypeAlias = NDArray[Any]  # uint8, (rows, columns, RGB)
Plane: TypeAlias = NDArray[Any]  # (rows, columns); masks hold 0 or 255
Colour: TypeAlias = tuple[int, int, int]


class Box(NamedTuple):
    x: int
    y: int
    w: int
    h: int

    @classmethod
    def from_edges(cls, left: float, top: float, right: float, bottom: float) -> "Box":
        """Return the smallest box of whole pixels that holds these edges."""
        x, y = math.floor(left), math.floor(top)
        return cls(x, y, max(0, math.ceil(right) - x), max(0, math.ceil(bottom) - y))

    @property
    def right(self) -> int:
        return self.x + self.w

    @property
    def bottom(self) -> int:
        return self.y + self.h

    @property
    def area(self) -> int:
        return self.w * self.h

    @property
    def centre(self) -> tuple[float, float]:
        return self.x + self.w / 2, self.y + self.h / 2

    def clip(self, other: "Box") -> "Box":
        """Return the part shared with `other`; its area is 0 when there is none."""
        left, top = max(self.x, other.x), max(self.y, other.y)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return Box(left, top, max(0, right - left), max(0, bottom - top))

    def scaled(self, factor: float) -> "Box":
        return Box.from_edges(self.x * factor, self.y * factor, self.right * factor, self.bottom * factor)

    def within(self, frame: "Box") -> tuple[slice, slice]:
        """Return the index of this box in an array that holds `frame`."""
        return slice(self.y - frame.y, self.bottom - frame.y), slice(self.x - frame.x, self.right - frame.x)

    def cells(self, width: int, height: int) -> Iterator["Box"]:
        """Yield, row by row, the whole cells that this box touches on a grid anchored at (0, 0)."""
        if self.area:
            for y in range(self.y // height * height, self.bottom, height):
                for x in range(self.x // width * width, self.right, width):
                    yield Box(x, y, width, height)


def enclosing(boxes: list[Box]) -> Box:
    return Box.from_edges(
        min(box.x for box in boxes),
        min(box.y for box in boxes),
        max(box.right for box in boxes),
        max(box.bottom for box in boxes),
    )


def canvas(box: Box, colour: Colour) -> Pixels:
    pixels = np.empty((box.h, box.w, 3), np.uint8)
    pixels[:] = np.full((box.w, 3), colour, np.uint8)  # a whole row broadcasts 10x faster than one pixel
    return pixels


def paste(target: Pixels, frame: Box, pixels: Pixels, box: Box) -> None:
    """Copy the part of `pixels` (which hold `box`) that falls in `target` (which holds `frame`)."""
    shared = box.clip(frame)
    if shared.area:
        target[shared.within(frame)] = pixels[shared.within(box)]


def shrink(pixels: Pixels, factor: int) -> Pixels:
    """Average blocks of `factor` pixels, a power of two. Halving repeatedly is OpenCV's fast path."""
    while factor > 1:
        if pixels.shape[0] % 2 or pixels.shape[1] % 2:
            pixels = cv2.copyMakeBorder(pixels, 0, pixels.shape[0] % 2, 0, pixels.shape[1] % 2, cv2.BORDER_REPLICATE)
        pixels = cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2), interpolation=cv2.INTER_AREA)
        factor //= 2
    return pixels


class Sampling(NamedTuple):
    """An output grid laid on a source grid: its corner, and its pixel size, in source pixels."""

    x: float
    y: float
    step_x: float
    step_y: float
    width: int
    height: int

    @property
    def source(self) -> Box:
        """The source pixels that the output depends on."""
        return Box.from_edges(self.x, self.y, self.x + self.width * self.step_x, self.y + self.height * self.step_y)

    def apply(self, pixels: Pixels) -> Pixels:
        """Resample the pixels of `source`. Bilinear is enough, because callers keep steps under 2."""
        source = self.source
        if source == (self.x, self.y, self.width, self.height):
            return pixels
        to_source = np.array(
            [
                [self.step_x, 0, self.x - source.x + (self.step_x - 1) / 2],
                [0, self.step_y, self.y - source.y + (self.step_y - 1) / 2],
            ]
        )
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        size = (self.width, self.height)
        return cv2.warpAffine(pixels, to_source, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
