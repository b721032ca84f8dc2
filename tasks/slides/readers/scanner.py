"""Every scanner's format that OpenSlide knows. Label and macro images are never opened."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import openslide
import tifffile

from slideseek.tasks.slides.geometry import Box, Pixels
from slideseek.tasks.slides.readers.base import Level, Reader, to_rgb
from slideseek.tasks.slides.readers.tiff import open_tiff
from slideseek.tasks.slides.readers.tiff_tiles import TiffTiles
from slideseek.tasks.slides.scale import ScaleClaim


class ScannerReader(Reader):
    def __init__(self, path: Path, vendor: str) -> None:
        self._path, self.format = path, vendor
        with ExitStack() as files:
            # Aperio's levels are TIFF pages with no overlaps or offsets, so their tiles can be decoded directly.
            tiff = files.enter_context(open_tiff(path)) if vendor == "aperio" else None
            self._slide = openslide.OpenSlide(path)
            self._read_properties(dict(self._slide.properties))
            self._tiles = self._direct_levels(tiff) if tiff else {}
            self._files = files.pop_all()
        self.levels = [
            self._tiles[number].level if number in self._tiles else Level(*size)
            for number, size in enumerate(self._slide.level_dimensions)
        ]
        if self._slide.color_profile is not None:
            self.icc_profile = self._slide.color_profile.tobytes()

    def _read_properties(self, properties: dict[str, str]) -> None:
        if "openslide.mpp-x" in properties:
            x = float(properties["openslide.mpp-x"])
            objective = float(properties.get("openslide.objective-power", 0)) or None
            y = float(properties.get("openslide.mpp-y", x))
            self.claim = ScaleClaim(x, y, True, objective)
        if "openslide.bounds-width" in properties:
            self.bounds = Box(*(int(properties[f"openslide.bounds-{key}"]) for key in ("x", "y", "width", "height")))
        if "openslide.background-color" in properties:
            red, green, blue = bytes.fromhex(properties["openslide.background-color"])
            self.background = (red, green, blue)

    def _direct_levels(self, tiff: tifffile.TiffFile) -> dict[int, TiffTiles]:
        pages = [page for page in tiff.pages if isinstance(page, tifffile.TiffPage) and page.is_tiled]
        direct = {}
        for number, size in enumerate(self._slide.level_dimensions):
            page = next((page for page in pages if (page.imagewidth, page.imagelength) == size), None)
            # OpenSlide rebuilds a tile that an Aperio scanner left out of an upper level from the level below.
            if page is not None and not (number and 0 in page.databytecounts):
                direct[number] = TiffTiles([page], self.background)
        return direct

    def downsample(self, level: int) -> tuple[float, float]:
        if level in self._tiles:
            return super().downsample(level)
        # OpenSlide places pixels by its own figure, which for overlapping tiles is not the ratio of sizes.
        return self._slide.level_downsamples[level], self._slide.level_downsamples[level]

    def read(self, level: int, box: Box, shrink: int) -> Pixels:
        if level in self._tiles:
            return self._tiles[level].read(box, shrink)
        factor = self._slide.level_downsamples[level]
        region = self._slide.read_region((round(box.x * factor), round(box.y * factor)), level, (box.w, box.h))
        return to_rgb(np.asarray(region), self.background)

    def recover(self) -> None:
        # After one error an OpenSlide handle fails for good. The old one closes once no thread is using it.
        self._slide = openslide.OpenSlide(self._path)

    def close(self) -> None:
        self._slide.close()
        self._files.close()
