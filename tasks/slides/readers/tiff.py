"""OME-TIFF, and any other TIFF that is no scanner's own format."""

import math
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import tifffile

from slideseek.tasks.slides.errors import SlideError
from slideseek.tasks.slides.geometry import Box, Pixels
from slideseek.tasks.slides.readers.base import MICROMETRES, Reader, check_channels, check_size
from slideseek.tasks.slides.readers.tiff_tiles import TiffTiles
from slideseek.tasks.slides.scale import ScaleClaim

_MICROMETRES_PER_UNIT = {2: 25400.0, 3: 1e4, 4: 1e3, 5: 1.0}


def open_tiff(path: Path) -> tifffile.TiffFile:
    """Open a file that threads may share, refusing an absurd size before anything is allocated for it."""
    with ExitStack() as on_error:
        file = on_error.enter_context(tifffile.TiffFile(path))
        if not file.pages:
            raise SlideError("the file is damaged or incomplete: it holds no image")
        check_size(file.pages.first.imagewidth, file.pages.first.imagelength)
        file.filehandle.set_lock(True)
        on_error.pop_all()
    return file


class TiffReader(Reader):
    def __init__(self, path: Path, kind: str) -> None:
        with ExitStack() as on_error:
            self._file = file = on_error.enter_context(open_tiff(path))
            # Labels and macro photographs are smaller series of the same file.
            number, series = max(enumerate(file.series), key=lambda item: item[1].keyframe.size)
            page = series.keyframe
            channels = dict(zip(series.axes, series.shape, strict=True)).get("C", 1)
            samples = page.samplesperpixel - (len(page.extrasamples) == 1 and page.extrasamples[0] != 0)
            check_channels(samples * (channels if page.samplesperpixel == 1 else 1), page.dtype)
            if page.compression not in tifffile.TIFF.DECOMPRESSORS or page.bitspersample not in (8, 16):
                raise SlideError(f"unsupported TIFF: compression {page.compression}, {page.bitspersample} bits")
            levels = [_first_plane(level) for level in series.levels]
            if not file.is_ome and len(levels[0]) == 1:
                levels += [[smaller] for smaller in _reduced_pages(file, series)]
            self._tiles = [TiffTiles(pages, self.background) for pages in levels]
            self._tiles.sort(key=lambda tiles: -tiles.level.width)
            self.format = "ome-tiff" if file.is_ome else kind
            self.levels = [tiles.level for tiles in self._tiles]
            self.bounds = _scanned_area(page) if self.format == "generic-tiff" else None
            self.icc_profile = page.iccprofile
            self.claim = (_ome_claim(file.ome_metadata, number) if file.ome_metadata else None) or _tag_claim(page)
            on_error.pop_all()

    def read(self, level: int, box: Box, shrink: int) -> Pixels:
        return self._tiles[level].read(box, shrink)

    def close(self) -> None:
        self._file.close()


def _scanned_area(page: tifffile.TiffPage) -> Box | None:
    """The box around the tiles that are present, which is what OpenSlide tells QuPath."""
    if all(page.databytecounts) or not any(page.databytecounts):
        return None
    width, height = page.tilewidth, page.tilelength
    planes = np.reshape(page.databytecounts, (-1, -(-page.imagelength // height), -(-page.imagewidth // width)))
    _, rows, columns = planes.nonzero()
    return Box.from_edges(
        columns.min() * width, rows.min() * height, (columns.max() + 1) * width, (rows.max() + 1) * height
    )


def _reduced_pages(file: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> list[tifffile.TiffPage]:
    """Levels that tifffile leaves out of the series, as it does after an unusual step. A label has another shape."""
    base, known = series.keyframe, {level.keyframe.imagewidth for level in series.levels}
    return [
        page
        for page in (other.keyframe for group in file.series for other in group.levels)
        if page.is_tiled
        and page.is_reduced
        and page.imagewidth not in known
        and math.isclose(
            page.imagelength, base.imagelength * page.imagewidth / base.imagewidth, rel_tol=0.02, abs_tol=2
        )
    ]


def _first_plane(series: tifffile.TiffPageSeries) -> list[tifffile.TiffPage | tifffile.TiffFrame]:
    """Return the page, or the page for each channel, of the first focal plane and time point."""
    positions, sizes = [0], dict(zip(series.axes, series.shape, strict=True))
    if series.keyframe.samplesperpixel == 1 and sizes.get("C") == 3:
        stride = 1
        for axis in series.axes[series.axes.index("C") + 1 :]:
            stride *= 1 if axis in "YXS" else sizes[axis]
        positions = [0, stride, 2 * stride]
    pages = [page for position in positions if (page := series[position]) is not None]
    if len(pages) < len(positions):
        raise SlideError("a plane of the image is missing")
    for page in pages:
        page.parent.filehandle.open()  # a companion file of a multi-file OME-TIFF starts closed
    return pages


def _ome_claim(xml: str, image: int) -> ScaleClaim | None:
    images = ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels")
    if image >= len(images):
        return None
    x, y = (
        float(images[image].get(f"PhysicalSize{axis}", 0))
        * MICROMETRES.get(images[image].get(f"PhysicalSize{axis}Unit", "µm"), 0)
        for axis in "XY"
    )
    # Writers put 1.0 where they do not know the size.
    return ScaleClaim(x, y or x, declared=True) if x and x != 1.0 else None


def _tag_claim(page: tifffile.TiffPage) -> ScaleClaim | None:
    unit = _MICROMETRES_PER_UNIT.get(page.resolutionunit)
    if unit is None or "XResolution" not in page.tags or not all(page.resolution):
        return None
    return ScaleClaim(unit / page.resolution[0], unit / page.resolution[1], declared=False)
