"""A lossless Zarr pyramid for each slide, filled as it is read and shared by all processes.

Chunks are raw bytes with a CRC32C (Zarr's `bytes` and `crc32c` codecs), so the hot path needs no Zarr call. Each is
written whole and renamed into place. A chunk that is absent or fails its checksum is "not cached", never pixels.
"""

import json
import logging
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from filelock import FileLock

from slideseek.configs.home import home_folder
from slideseek.tasks.files import write_atomically
from slideseek.tasks.slides.geometry import Box, Pixels

FORMAT_VERSION = 1
_KEPT_AFTER_EVICTION = 0.8  # the slack makes sweeps rare
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TileCache:
    """Where the pyramids are kept, and how large they may grow together."""

    folder: Path = field(default_factory=lambda: home_folder("cache"))
    max_gb: float = 20.0

    @property
    def root(self) -> Path:
        """Eviction deletes under this folder only, whatever else `folder` holds."""
        return Path(self.folder) / f"slide-tiles-v{FORMAT_VERSION}"

    def reserve(self, size: int) -> bool:
        """Count `size` bytes before they are written, so that a killed writer can only overstate the total."""
        limit = int(self.max_gb * 1e9)
        if size > limit:
            return False
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (
            FileLock(self.root / "lock"),
            os.fdopen(os.open(self.root / "used", os.O_RDWR | os.O_CREAT), "r+b") as tally,
        ):
            counted = tally.read(8)
            used = int.from_bytes(counted)
            if len(counted) < 8 or used + size > limit:
                used = self._evict(keep=min(int(limit * _KEPT_AFTER_EVICTION), limit - size))
            tally.seek(0)
            tally.write((used + size).to_bytes(8))
        return True

    def _evict(self, keep: int) -> int:
        """Delete the oldest chunks of the least recently opened slides; return the bytes left."""
        chunks = []
        stores = list(self.root.glob("*.zarr"))
        for store in stores:
            with suppress(FileNotFoundError):
                opened = store.stat().st_mtime
                for level in (path for path in store.iterdir() if path.is_dir()):
                    for entry in os.scandir(level):
                        with suppress(FileNotFoundError):  # a writer has just renamed it
                            if entry.name != "zarr.json":
                                chunks.append((opened, entry.stat().st_mtime, entry.stat().st_size, entry.path, store))
        chunks.sort(reverse=True)
        used = sum(chunk[2] for chunk in chunks)
        emptied = set()
        while used > keep:
            *_, size, path, store = chunks.pop()
            Path(path).unlink(missing_ok=True)
            emptied.add(store)
            used -= size
        for store in emptied - {chunk[4] for chunk in chunks}:
            shutil.rmtree(store, ignore_errors=True)
        return used


class CachedLevel:
    """One array of a slide's store. `chunk` is the side of its square chunks."""

    def __init__(self, cache: TileCache, key: str, number: int, extent: Box, chunk: int) -> None:
        self._cache, self._extent, self._number, self.chunk = cache, extent, number, chunk
        self._folder = cache.root / f"{key}.zarr" / str(number)
        self._size = chunk * chunk * 3
        with suppress(OSError):
            os.utime(self._folder.parent)  # for eviction

    def _name(self, cell: Box) -> str:
        return f"{self._folder}/c.{cell.y // self.chunk}.{cell.x // self.chunk}.0"

    def get(self, cell: Box) -> Pixels | None:
        try:
            with open(self._name(cell), "rb", buffering=0) as file:  # noqa: PTH123  (Path adds a third to the cost)
                data = file.read()
        except OSError:
            return None
        if len(data) != self._size + 4:
            return None
        pixels = np.frombuffer(data, np.uint8, self._size)
        return pixels.reshape(self.chunk, self.chunk, 3) if _checksum(pixels) == data[-4:] else None

    def put(self, chunks: dict[Box, Pixels]) -> None:
        """A cache that cannot be written costs speed, not the read."""
        try:
            if self._cache.reserve(len(chunks) * (self._size + 4)):
                self._describe()
                for cell, pixels in chunks.items():
                    flat = pixels.ravel()
                    write_atomically(Path(self._name(cell)), flat.data, _checksum(flat))
        except OSError as error:
            _logger.info("The slide cache could not be written: %s", error)

    def _describe(self) -> None:
        if (self._folder / "zarr.json").exists():
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        note = {"format_version": FORMAT_VERSION, "sparse": "an absent chunk has not been read; it is not blank"}
        _write_node(self._folder.parent, node_type="group", attributes={"slideseek_cache": note})
        _write_node(
            self._folder,
            node_type="array",
            shape=[self._extent.h, self._extent.w, 3],
            data_type="uint8",
            chunk_grid={"name": "regular", "configuration": {"chunk_shape": [self.chunk, self.chunk, 3]}},
            chunk_key_encoding={"name": "default", "configuration": {"separator": "."}},
            fill_value=0,
            codecs=[{"name": "bytes"}, {"name": "crc32c"}],
            dimension_names=["y", "x", "c"],
            attributes={"downsample": 2**self._number},
        )


def _checksum(flat: Pixels) -> bytes:
    return int(google_crc32c.value(flat)).to_bytes(4, "little")


def _write_node(folder: Path, **metadata: Any) -> None:
    write_atomically(folder / "zarr.json", json.dumps({"zarr_format": 3, **metadata}).encode())
