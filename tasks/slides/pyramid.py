"""Any file's levels, presented as a pyramid whose level k is exactly 2**k times smaller than level 0."""

import math
from functools import cached_property

import numpy as np

from slideseek.tasks.slides.cache import CachedLevel, TileCache
from slideseek.tasks.slides.errors import UnreadableRegionError
from slideseek.tasks.slides.geometry import Box, Pixels, Sampling, canvas, enclosing, paste, shrink
from slideseek.tasks.slides.readers.base import Reader

TOLERANCE = 1.01  # a level at 4.003 serves a request for 4
_BLOCK_SIDE = 2048  # decoded at once, which bounds memory however far a read is scaled down
_RETRIES = 2


class PyramidLevel:
    """Boxes are in this level's pixels. Whatever lies outside the scan comes back as the background colour."""

    def __init__(self, reader: Reader, number: int, cache: TileCache | None, key: str) -> None:
        self._reader, self._number, self._cache, self._key = reader, number, cache, key
        self.downsample = wanted = 1 << number
        base = reader.levels[0]
        self.extent = Box(0, 0, -(-base.width // wanted), -(-base.height // wanted))
        usable = [n for n in range(len(reader.levels)) if max(reader.downsample(n)) <= wanted * TOLERANCE]
        self._source = max(usable, key=reader.downsample)
        self._level = reader.levels[self._source]
        across, down = reader.downsample(self._source)
        self._shrink = 1 << int(math.log2(wanted * TOLERANCE / max(across, down)))
        self._decoder_shrink = min(self._shrink, self._level.max_shrink)
        self._steps = (wanted / across / self._shrink, wanted / down / self._shrink)

    @cached_property
    def chunk(self) -> int:
        """A side near 256 px that lines up with the file's tiles, so that none is decoded twice."""
        tile = self._level.tile_width / self._shrink
        if self._level.tile_width != self._level.tile_height or not tile.is_integer() or tile > 1024:
            return 256
        return int(tile) * max(1, round(256 / tile))

    @cached_property
    def _store(self) -> CachedLevel | None:
        return CachedLevel(self._cache, self._key, self._number, self.extent, self.chunk) if self._cache else None

    def read(self, box: Box, *, cached: bool = True) -> Pixels:
        store = self._store if cached else None
        for attempt in range(1 + _RETRIES):
            try:
                if attempt:
                    self._reader.recover()
                # Retries skip the cache, whose whole chunks may touch damage that the box itself does not.
                return self._through(store, box) if store and not attempt else self._decode(box)
            except MemoryError:
                raise
            except Exception as error:  # each decoder has its own errors
                failure = error
        place = box.scaled(self.downsample)
        raise UnreadableRegionError(
            f"the slide is damaged within x={place.x}, y={place.y}, {place.w} x {place.h} px: {failure}"
        ) from failure

    def _through(self, store: CachedLevel, box: Box) -> Pixels:
        inside = box.clip(self.extent)
        pixels = np.empty((box.h, box.w, 3), np.uint8) if inside == box else canvas(box, self._reader.background)
        missing = []
        for cell in inside.cells(self.chunk, self.chunk):
            chunk = store.get(cell)
            if chunk is None:
                missing.append(cell)
            else:
                paste(pixels, box, chunk, cell)
        if missing:
            frame = enclosing(missing)
            decoded = self._decode(frame)
            paste(pixels, box, decoded, frame)
            store.put({cell: decoded[cell.within(frame)] for cell in missing})
        return pixels

    def _decode(self, box: Box) -> Pixels:
        across, down = self._steps
        sampling = Sampling(box.x * across, box.y * down, across, down, box.w, box.h)
        return sampling.apply(self._decode_shrunk(sampling.source))

    def _decode_shrunk(self, box: Box) -> Pixels:
        """Return `box` of the source level scaled down by a power of two, block by block."""
        level, by_decoder = self._level, self._decoder_shrink
        rest = self._shrink // by_decoder
        # Rounding down drops a last part-pixel, which would be blended with a tile's padding.
        scan = Box(0, 0, level.width // by_decoder, level.height // by_decoder)
        wanted = box.scaled(rest).clip(scan)
        if rest == 1 and wanted == box:
            return self._reader.read(self._source, box, by_decoder)
        pixels = canvas(box, self._reader.background)
        # A block holds whole tiles where it can. Strips make it wide and low.
        width = _round_up(
            max(_BLOCK_SIDE, level.tile_width // by_decoder), math.lcm(rest, level.tile_width // by_decoder)
        )
        height = _round_up(max(1, _BLOCK_SIDE**2 // width), math.lcm(rest, min(512, level.tile_height // by_decoder)))
        for block in wanted.cells(width, height):
            part = block.clip(wanted)
            small = shrink(self._reader.read(self._source, part, by_decoder), rest)
            paste(pixels, box, small, part.scaled(1 / rest))
        return pixels


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
