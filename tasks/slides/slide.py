"""The one interface to a slide's pixels."""

import math
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from PIL import ImageCms

from slideseek.tasks.slides.cache import TileCache
from slideseek.tasks.slides.colour import apply_transform, srgb_transform
from slideseek.tasks.slides.discovery import fingerprint
from slideseek.tasks.slides.errors import SlideError, UnknownScaleError
from slideseek.tasks.slides.geometry import Box, Pixels, Sampling
from slideseek.tasks.slides.pyramid import TOLERANCE, PyramidLevel
from slideseek.tasks.slides.readers import open_reader
from slideseek.tasks.slides.scale import check_mpp, decide_scale

MAX_FIELD_SIDE = 4096


@dataclass(frozen=True)
class Field:
    """`box` is the level-0 area that the pixels show. `mpp` is the scale delivered; None when it is unknown."""

    pixels: Pixels
    box: Box
    mpp: float | None
    downsample: float


class Slide:
    """An open slide. Threads may share it; give other processes its path."""

    def __init__(self, path: Path, mpp: float | None, cache: TileCache | None, icc: bool) -> None:
        self.path, self._cache, self._icc = path, cache, icc
        self.fingerprint = fingerprint(path)
        self._reader = reader = open_reader(path)
        self._levels: dict[int, PyramidLevel] = {}
        self._closed = False
        self.format = reader.format
        self.width, self.height = reader.levels[0].width, reader.levels[0].height
        self.level_downsamples = [reader.downsample(number)[0] for number in range(len(reader.levels))]
        whole = Box(0, 0, self.width, self.height)
        self.bounds = reader.bounds.clip(whole) if reader.bounds else whole
        self.background = reader.background
        self.scale = decide_scale(reader.claim, mpp)
        self.mpp = self.scale.mpp

    @cached_property
    def _transform(self) -> ImageCms.ImageCmsTransform | None:
        profile = self._reader.icc_profile
        return srgb_transform(profile) if self._icc and profile else None

    @property
    def colour(self) -> str:
        """The colour policy in effect, for records."""
        return "as stored" if self._transform is None else "converted to sRGB from the ICC profile"

    def to_srgb(self, pixels: Pixels) -> Pixels:
        """Apply the colour policy to pixels that came from `level`."""
        return apply_transform(pixels, self._transform)

    def level(self, number: int) -> PyramidLevel:
        """Return the slide as stored, 2**number times smaller than level 0."""
        if self._closed:
            raise SlideError("the slide is closed")
        if number not in self._levels:
            self._levels[number] = PyramidLevel(self._reader, number, self._cache, self.fingerprint)
        return self._levels[number]

    def read_field(
        self,
        x: int,
        y: int,
        width: int,
        height: int,
        mpp: float | None = None,
        *,
        downsample: float | None = None,
        cached: bool = True,
    ) -> Field:
        """Return `width` x `height` pixels whose corner is at level-0 (x, y).

        Give the scale as `mpp` or as a `downsample` of level 0; the default is the scan's own. A scale finer than
        the scan's is delivered at the scan's. `cached=False` passes the cache by, for a field that is read once.
        Raises UnreadableRegionError if the field touches damage.
        """
        if not (0 < width <= MAX_FIELD_SIDE and 0 < height <= MAX_FIELD_SIDE):
            raise SlideError(f"a field's sides must be 1 to {MAX_FIELD_SIDE} px, not {width} x {height}")
        across = self._downsample(mpp, downsample)
        down = across / self.scale.aspect
        level = self.level(int(math.log2(across * TOLERANCE)))
        unit = level.downsample
        sampling = Sampling(x / unit, y / unit, across / unit, down / unit, width, height)
        pixels = self.to_srgb(sampling.apply(level.read(sampling.source, cached=cached)))
        delivered = mpp if mpp is not None and across > 1 else self.scale.mpp_at(across)
        return Field(pixels, Box(int(x), int(y), round(width * across), round(height * down)), delivered, across)

    def _downsample(self, mpp: float | None, downsample: float | None) -> float:
        if mpp is not None:
            if downsample is not None:
                raise SlideError("give mpp or downsample, not both")
            if self.mpp is None:
                raise UnknownScaleError(
                    f"scale unknown ({self.scale.source}): open the slide with an mpp, or read by downsample"
                )
            downsample = mpp / self.mpp
        if downsample is None:
            return 1.0
        if not 0 < downsample <= 8192:
            raise SlideError("the scale must be positive, and at most 8192 times coarser than the scan")
        return max(1.0, round(downsample, 9))

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_slide(
    path: str | os.PathLike[str], mpp: float | None = None, *, cache: TileCache | bool = True, icc: bool = True
) -> Slide:
    """Open a slide. `mpp` overrides the file's; `icc` converts colours to sRGB when the file has a profile."""
    if mpp is not None:
        check_mpp(mpp)
    if cache is True:
        try:
            cache = TileCache()
        except OSError:  # a read-only home folder costs speed only
            cache = False
    return Slide(Path(path), mpp, cache if isinstance(cache, TileCache) else None, icc)
