"""What every file format provides."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slideseek.tasks.slides.errors import NotBrightfieldError, SlideError
from slideseek.tasks.slides.geometry import Box, Colour, Pixels
from slideseek.tasks.slides.scale import ScaleClaim

MAX_SIDE = 2_000_000
MAX_GIGAPIXELS = 500
MAX_DECODED_MEGAPIXELS = 120  # in one piece: a plain image, or one tile or strip
WHITE: Colour = (255, 255, 255)
MICROMETRES = {
    **{"nm": 1e-3, "µm": 1.0, "um": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6},
    **{"nanometer": 1e-3, "micrometer": 1.0, "millimeter": 1e3, "centimeter": 1e4, "meter": 1e6},
}


@dataclass(frozen=True)
class Level:
    width: int
    height: int
    tile_width: int = 256
    tile_height: int = 256
    max_shrink: int = 1  # how far the decoder itself can scale down

    def downsample_from(self, base: "Level") -> tuple[float, float]:
        """Level sizes are rounded, so one within a pixel of a power of two is taken to be exactly that."""
        exact = 2.0 ** round(math.log2(max(base.width, base.height) / max(self.width, self.height)))
        if abs(base.width / exact - self.width) <= 1 and abs(base.height / exact - self.height) <= 1:
            return exact, exact
        return base.width / self.width, base.height / self.height


class Reader(ABC):
    format: str
    levels: list[Level]
    claim: ScaleClaim | None = None
    bounds: Box | None = None
    background: Colour = WHITE
    icc_profile: bytes | None = None

    @abstractmethod
    def read(self, level: int, box: Box, shrink: int) -> Pixels:
        """Return `box`, in pixels of `level` scaled down by `shrink`. The box lies inside the level."""

    def downsample(self, level: int) -> tuple[float, float]:
        return self.levels[level].downsample_from(self.levels[0])

    def recover(self) -> None:  # noqa: B027  (most formats keep no state after an error)
        """Make the reader usable again after a failed read."""

    def close(self) -> None:  # noqa: B027
        """Release the file."""


def check_size(width: int, height: int) -> None:
    if min(width, height) < 1 or max(width, height) > MAX_SIDE or width * height > MAX_GIGAPIXELS * 1e9:
        raise SlideError(
            f"the header claims {width:,} x {height:,} px; the limit is {MAX_SIDE:,} px a side "
            f"and {MAX_GIGAPIXELS} gigapixels"
        )


def check_decoded_size(width: int, height: int) -> None:
    if width * height > MAX_DECODED_MEGAPIXELS * 1e6:
        raise SlideError(
            f"{width:,} x {height:,} px are stored in one piece; the limit is {MAX_DECODED_MEGAPIXELS} megapixels. "
            "Save the image as a tiled TIFF"
        )


def check_channels(channels: int, dtype: "np.dtype[Any] | None") -> None:
    if channels not in (1, 3) or dtype is None or dtype.kind != "u" or dtype.itemsize > 2:
        raise NotBrightfieldError(
            f"not a brightfield image: it has {channels} channel(s) of {dtype}, as fluorescence scans do"
        )


def to_rgb(samples: NDArray[Any], background: Colour) -> Pixels:
    """Turn (rows, columns, grey or RGB with optional straight alpha) of 8 or 16 bits into RGB on the background."""
    if samples.dtype.itemsize == 2:
        samples = (samples >> 8).astype(np.uint8)
    colour = samples[..., :3] if samples.shape[2] >= 3 else np.repeat(samples[..., :1], 3, axis=2)
    if samples.shape[2] in (2, 4) and samples[..., -1].min() < 255:
        alpha = samples[..., -1:].astype(np.uint16)
        colour = ((colour * alpha + np.array(background, np.uint16) * (255 - alpha) + 127) // 255).astype(np.uint8)
    return np.ascontiguousarray(colour)
