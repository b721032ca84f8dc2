"""Pixels of one TIFF page, decoded tile by tile, and at reduced size where the codec can."""

import io
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import cv2
import imagecodecs
import numpy as np
import simplejpeg
from PIL import Jpeg2KImagePlugin
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFrame, TiffPage

from slideseek.tasks.slides.geometry import Box, Colour, Pixels, canvas, paste
from slideseek.tasks.slides.geometry import shrink as shrink_pixels
from slideseek.tasks.slides.readers.base import Level, check_decoded_size, to_rgb

_HELPERS = min(7, (os.cpu_count() or 1) - 1)
_JPEG_2000 = (COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.APERIO_JP2000_RGB)
# An Adobe marker that says "no colour transform". Without it, libjpeg takes Aperio's RGB tiles for YCbCr.
_ADOBE_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
# Places in the header of a three-component JPEG 2000 codestream (ITU-T T.800, A.5.1 and A.6.1).
_CHROMA_STEPS, _SIZE_SEGMENT_END, _CODING_STYLE_MARKER = slice(46, 48), 51, b"\xff\x52"


def _ycbcr_to_rgb(samples: Pixels) -> Pixels:
    return cv2.cvtColor(samples[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)


@cache
def _decoders(process: int) -> ThreadPoolExecutor:
    """Keyed by process id, since threads do not survive a fork."""
    return ThreadPoolExecutor(_HELPERS, "tile-decoder")


class TiffTiles:
    """`pages` is one page, or one for each of red, green and blue. Strips count as tiles."""

    def __init__(self, pages: list[TiffPage | TiffFrame], background: Colour) -> None:
        self._pages, self._background = pages, background
        page: Any = pages[0].keyframe  # tifffile types its tags loosely
        self._page = page
        self._extent = Box(0, 0, page.imagewidth, page.imagelength)
        whole = len(pages) == 1 and page.planarconfig == 1
        rgb = whole and page.is_tiled and page.samplesperpixel == 3 and page.bitspersample == 8
        self._is_jpeg = rgb and page.compression == COMPRESSION.JPEG
        self._is_jpeg_2000 = rgb and page.compression in _JPEG_2000
        self._is_raw = whole and not page.is_tiled and page.is_final
        self._last: tuple[Box, Pixels | None] | None = None
        if self._is_raw:
            tile = (256, 256)
        elif page.is_tiled:
            tile = (page.tilewidth, page.tilelength)
        else:
            tile = (page.imagewidth, min(page.rowsperstrip, page.imagelength))
        check_decoded_size(*tile)
        self.level = Level(self._extent.w, self._extent.h, *tile, 8 if self._is_jpeg or self._is_jpeg_2000 else 1)

    def read(self, box: Box, shrink: int) -> Pixels:
        if self._is_raw:
            return self._read_raw(box)
        pixels = canvas(box, self._background)
        cells = list(box.cells(self.level.tile_width // shrink, self.level.tile_height // shrink))

        waiting = iter(cells)

        def place_tiles() -> None:
            for cell in waiting:
                tile = self._tile(cell, shrink)
                if tile is not None:
                    paste(pixels, box, tile, Box(cell.x, cell.y, tile.shape[1], tile.shape[0]))

        # One job a thread, since handing over a single JPEG tile costs as much as decoding it.
        # OpenCV's thread count is the one switch for processes that already run side by side.
        spare = min(_HELPERS, cv2.getNumThreads() - 1, len(cells) - 1)
        helpers = [_decoders(os.getpid()).submit(place_tiles) for _ in range(spare)]
        place_tiles()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return pixels

    def _tile(self, cell: Box, shrink: int) -> Pixels | None:
        """Return None for a tile that the scanner left out."""
        columns = -(-self.level.width // self.level.tile_width)
        index = cell.y // cell.h * columns + cell.x // cell.w
        if self._is_jpeg or self._is_jpeg_2000:
            data = self._bytes(self._pages[0], index)
            if not data:
                return None
            tile = self._decode_jpeg(data, cell) if self._is_jpeg else self._decode_jpeg_2000(data, shrink)
            expected = cell.clip(Box(0, 0, self.level.width // shrink, self.level.height // shrink))
            if not (expected.h <= tile.shape[0] <= cell.h and expected.w <= tile.shape[1] <= cell.w):
                raise ValueError("a tile has the wrong size")
            return tile
        last = self._last  # one large strip serves many reads in a row
        if last is None or last[0] != cell:
            self._last = last = (cell, self._decode_any(index))
        return last[1]

    def _bytes(self, page: TiffPage | TiffFrame, index: int) -> bytes:
        size, file = page.databytecounts[index], page.parent.filehandle
        if page.dataoffsets[index] + size > file.size:
            raise ValueError("the file is cut short")
        with file.lock:
            file.seek(page.dataoffsets[index])
            return file.read(size)

    def _decode_jpeg(self, data: bytes, cell: Box) -> Pixels:
        if not data.startswith(b"\xff\xd8"):
            raise ValueError("a tile is not JPEG data")
        tables = self._page.jpegtables[2:-2] if self._page.jpegtables else b""
        marker = _ADOBE_RGB if self._page.photometric == PHOTOMETRIC.RGB else b""
        stream = b"\xff\xd8" + marker + tables + data[2:]
        height, width = simplejpeg.decode_jpeg_header(stream)[:2]
        if width > self.level.tile_width or height > self.level.tile_height:
            raise ValueError("a tile has the wrong size")
        shrink = self.level.tile_width // cell.w
        # Strict decoding raises where libjpeg would fill in grey and go on.
        tile: Pixels = simplejpeg.decode_jpeg(
            stream, min_width=-(-width // shrink), min_height=-(-height // shrink), strict=True
        )
        return tile

    def _decode_jpeg_2000(self, data: bytes, factor: int) -> Pixels:
        image = Jpeg2KImagePlugin.Jpeg2KImageFile(io.BytesIO(data))
        if image.width > self.level.tile_width or image.height > self.level.tile_height:
            raise ValueError("a tile has the wrong size")
        bare = image.codec == "j2k"
        halvings = 0
        if bare and image.width % factor == 0 and image.height % factor == 0:
            stored_halvings = data[data.index(_CODING_STYLE_MARKER, _SIZE_SEGMENT_END) + 9]
            halvings = min(factor.bit_length() - 1, stored_halvings)
        if halvings:  # only Pillow can decode at reduced size, but imagecodecs is faster at full size
            image.reduce = halvings
            image.load()
        tile = np.asarray(image if halvings else imagecodecs.jpeg2k_decode(data))
        # Both convert YCbCr only when the chroma is subsampled.
        if self._page.compression == COMPRESSION.APERIO_JP2000_YCBC and bare and data[_CHROMA_STEPS] == b"\1\1":
            tile = _ycbcr_to_rgb(tile)
        return shrink_pixels(tile, factor >> halvings)

    def _decode_any(self, index: int) -> Pixels | None:
        page = self._page
        planes = page.samplesperpixel if page.planarconfig == 2 else 1
        parts: list[Any] = []
        for source in self._pages:
            for segment in range(index, len(source.dataoffsets), len(source.dataoffsets) // planes):
                data = self._bytes(source, segment)
                if not data:
                    return None
                decoded = page.decode(data, segment, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0]
                parts.append(np.asarray(decoded)[0])
        return self._to_rgb(parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2))

    def _read_raw(self, box: Box) -> Pixels:
        """Mapped for one read only, so that a huge uncompressed file never stays resident."""
        page = self._page
        shape = (page.imagelength, page.imagewidth, page.samplesperpixel)
        mapped = np.memmap(page.parent.filehandle.path, page.dtype, "r", self._pages[0].dataoffsets[0], shape)
        return self._to_rgb(np.array(mapped[box.within(self._extent)]))

    def _to_rgb(self, samples: Pixels) -> Pixels:
        page = self._page
        if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
            samples = page.colormap.T[samples[..., 0]]
        elif page.photometric == PHOTOMETRIC.MINISWHITE:
            samples = ~samples
        elif page.photometric == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG:
            samples = _ycbcr_to_rgb(samples)
        return to_rgb(samples, self._background)
