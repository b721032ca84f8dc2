"""OME-Zarr 0.4 and 0.5 pyramids."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr

from slideseek.tasks.slides.errors import SlideError
from slideseek.tasks.slides.geometry import Box, Pixels
from slideseek.tasks.slides.readers.base import MICROMETRES, Level, Reader, check_channels, check_decoded_size, to_rgb
from slideseek.tasks.slides.scale import ScaleClaim


class OmeZarrReader(Reader):
    format = "ome-zarr"

    def __init__(self, path: Path) -> None:
        if not ((path / "zarr.json").exists() or (path / ".zgroup").exists()):
            raise SlideError("this is a folder, not a slide")
        attributes = _ome_attributes(path)
        if "bioformats2raw.layout" in attributes and "multiscales" not in attributes:
            path = path / "0"
            attributes = _ome_attributes(path)
        if not attributes.get("multiscales"):
            raise SlideError("this Zarr store has no OME multiscales metadata")
        pyramid = attributes["multiscales"][0]
        self._path, self._dense = path, pyramid.get("metadata", {}).get("every_chunk_written") is True
        self._axes = [axis["name"].lower() for axis in pyramid["axes"]]
        self._arrays = [zarr.open_array(path / entry["path"], mode="r") for entry in pyramid["datasets"]]
        x, y = self._axes.index("x"), self._axes.index("y")
        first = self._arrays[0]
        check_channels(first.shape[self._axes.index("c")] if "c" in self._axes else 1, first.dtype)
        check_decoded_size(first.chunks[x], first.chunks[y])
        self.levels = [
            Level(array.shape[x], array.shape[y], array.chunks[x], array.chunks[y]) for array in self._arrays
        ]
        sizes = np.array([MICROMETRES.get(axis.get("unit"), 0.0) for axis in pyramid["axes"]])
        for step in pyramid["datasets"][0]["coordinateTransformations"] + pyramid.get("coordinateTransformations", []):
            sizes *= step.get("scale", 1.0)
        if sizes[x] and (sizes[x] != 1.0 or self._dense):  # other writers put 1.0 where they do not know the size
            self.claim = ScaleClaim(float(sizes[x]), float(sizes[y]), declared=True)

    def read(self, level: int, box: Box, shrink: int) -> Pixels:
        if self._dense:
            self._require_chunks(level, box)
        wanted = {"y": slice(box.y, box.bottom), "x": slice(box.x, box.right), "c": slice(None)}
        samples = np.asarray(self._arrays[level][tuple(wanted.get(axis, 0) for axis in self._axes)])
        kept = [axis for axis in self._axes if axis in wanted]
        samples = samples.transpose([kept.index(axis) for axis in wanted if axis in kept])
        return to_rgb(np.atleast_3d(samples), self.background)

    def _require_chunks(self, level: int, box: Box) -> None:
        """Zarr reads a lost chunk as the fill value, which would pass for glass."""
        side = self.levels[level].tile_width
        for cell in box.cells(side, side):
            if not (self._path / str(level) / "c" / "0" / str(cell.y // side) / str(cell.x // side)).exists():
                raise ValueError("a chunk of the store is missing")


def _ome_attributes(path: Path) -> dict[str, Any]:
    attributes: dict[str, Any] = dict(zarr.open_group(path, mode="r").attrs)
    return dict(attributes.get("ome", attributes))
