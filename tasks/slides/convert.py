"""Write a whole slide as an OME-Zarr 0.5 pyramid."""

import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import google_crc32c
import numpy as np
import zarr
from dask.callbacks import Callback
from dask.delayed import delayed
from dask.system import CPU_COUNT
from numcodecs import Zstd
from zarr.codecs import Crc32cCodec, ZstdCodec

from slideseek.configs.errors import InputError
from slideseek.tasks.files import temporary_name
from slideseek.tasks.slides.geometry import Box, Pixels, canvas, paste, shrink
from slideseek.tasks.slides.slide import Slide

_CHUNK = 512
_BLOCK_LEVEL = 2  # one Dask task reads the level-0 area of one chunk of this level
_ZSTD_LEVEL = 1


def convert(slide: Slide, destination: Path, progress: Callable[[int, int], None] | None = None) -> None:
    """Every level is averaged from level 0. The store appears only when it is complete."""
    if destination.exists():
        raise InputError(f"{destination} already exists; remove it or choose another name")
    destination.parent.mkdir(parents=True, exist_ok=True)
    temporary = temporary_name(destination)
    try:
        writer = _PyramidWriter(slide, temporary)
        graph = writer.task(writer.top, Box(0, 0, _CHUNK, _CHUNK))
        finished: list[Any] = []

        def count(key: Any, result: Any, tasks: Any, state: dict[str, Any], worker: Any) -> None:
            finished.append(key)
            if progress:
                progress(len(finished), len(state["dependencies"]))

        # Dask's own pool would go on writing chunks after a task has failed and the store has been removed.
        with ThreadPoolExecutor(CPU_COUNT) as pool, Callback(posttask=count):
            graph.compute(scheduler="threads", pool=pool, optimize_graph=False)
        temporary.rename(destination)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


class _PyramidWriter:
    """A quadtree: each chunk is written once, by the task that has just averaged it from its four children."""

    def __init__(self, slide: Slide, store: Path) -> None:
        self._slide, self._store = slide, store
        self.top = ((max(slide.width, slide.height) - 1) // _CHUNK).bit_length()
        self._extents = [slide.level(number).extent for number in range(self.top + 1)]
        self._codec = Zstd(_ZSTD_LEVEL)
        group = zarr.create_group(store, attributes={"ome": _ome_metadata(slide, self.top + 1)})
        for number, extent in enumerate(self._extents):
            group.create_array(
                str(number),
                shape=(3, extent.h, extent.w),
                chunks=(3, _CHUNK, _CHUNK),
                dtype="uint8",
                fill_value=255,
                compressors=[ZstdCodec(level=_ZSTD_LEVEL), Crc32cCodec()],
                dimension_names=["c", "y", "x"],
            )

    def task(self, level: int, cell: Box) -> Any:
        """Return the Dask task that writes this chunk and all below it, and gives back its pixels at half size."""
        if level <= _BLOCK_LEVEL:
            return delayed(self._write_block, pure=False)(level, *cell)
        children = list(cell.scaled(2).clip(self._extents[level - 1]).cells(_CHUNK, _CHUNK))
        halves = [self.task(level - 1, child) for child in children]
        return delayed(self._write_parent, pure=False)(level, [tuple(child) for child in children], halves)

    def _write_block(self, level: int, *cell: int) -> Pixels:
        box = Box(*cell).scaled(1 << level).clip(self._extents[0])
        pixels = self._slide.to_srgb(self._slide.level(0).read(box, cached=False))
        for number in range(level + 1):
            self._write(number, pixels, box)
            pixels, box = shrink(pixels, 2), box.scaled(0.5)
        return pixels

    def _write_parent(self, level: int, children: list[tuple[int, int, int, int]], halves: list[Pixels]) -> Pixels:
        box = Box(children[0][0] // 2, children[0][1] // 2, _CHUNK, _CHUNK).clip(self._extents[level])
        pixels = canvas(box, self._slide.background)
        for (x, y, *_), half in zip(children, halves, strict=True):
            paste(pixels, box, half, Box(x // 2, y // 2, half.shape[1], half.shape[0]))
        self._write(level, pixels, box)
        return shrink(pixels, 2)

    def _write(self, level: int, pixels: Pixels, box: Box) -> None:
        """Encode chunks directly: Zarr's own writer holds the GIL for much of each one."""
        for cell in box.cells(_CHUNK, _CHUNK):
            part = pixels[cell.clip(box).within(box)]
            if part.shape[:2] != (_CHUNK, _CHUNK):
                part = np.pad(part, ((0, _CHUNK - part.shape[0]), (0, _CHUNK - part.shape[1]), (0, 0)))
            data = self._codec.encode(np.stack(cv2.split(part)))
            path = self._store / f"{level}/c/0/{cell.y // _CHUNK}/{cell.x // _CHUNK}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data + google_crc32c.value(data).to_bytes(4, "little"))


def _ome_metadata(slide: Slide, levels: int) -> dict[str, Any]:
    """With no known scale, the axes have no unit and each scale is relative to level 0."""
    across = slide.mpp or 1.0
    down = across * slide.scale.aspect
    unit = {"unit": "micrometer"} if slide.mpp else {}
    datasets = [
        {
            "path": str(number),
            "coordinateTransformations": [
                {"type": "scale", "scale": [1.0, down * 2**number, across * 2**number]},
                # A coordinate names a pixel's centre, which moves as pixels are averaged.
                {"type": "translation", "translation": [0.0, *(size * (2**number - 1) / 2 for size in (down, across))]},
            ],
        }
        for number in range(levels)
    ]
    window = {"min": 0, "max": 255, "start": 0, "end": 255}
    colours = {"red": "FF0000", "green": "00FF00", "blue": "0000FF"}
    scale = slide.scale.source if slide.mpp else f"scale unknown: {slide.scale.source}"
    return {
        "version": "0.5",
        "multiscales": [
            {
                "name": "slide",
                "axes": [{"name": "c", "type": "channel"}, *({"name": n, "type": "space", **unit} for n in "yx")],
                "datasets": datasets,
                "type": "mean",
                "metadata": {"scale": scale, "colour": slide.colour, "every_chunk_written": True},
            }
        ],
        "omero": {
            "channels": [{"label": n, "color": c, "window": window, "active": True} for n, c in colours.items()],
            "rdefs": {"model": "color"},
        },
    }
