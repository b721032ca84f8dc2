"""OME-TIFF, and TIFF files that OpenSlide refuses."""

from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

import tifffile

from slideseek.tasks.slides.errors import SlideError
from slideseek.tasks.slides.geometry import Box, Pixels
from slideseek.tasks.slides.readers.base import MICROMETRES, Reader, check_channels, check_size
from slideseek.tasks.slides.readers.tiff_tiles import TiffTiles
from slideseek.tasks.slides.scale import ScaleClaim

_MICROMETRES_PER_UNIT = {2: 25400.0, 3: 1e4, 4: 1e3, 5: 1.0}


def is_ome_tiff(path: Path) -> bool:
    with tifffile.TiffFile(path) as file:
        return bool(file.is_ome)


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
    def __init__(self, path: Path) -> None:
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
            self._tiles = [TiffTiles(_first_plane(level), self.background) for level in series.levels]
            self.format = "ome-tiff" if file.is_ome else "tiff"
            self.levels = [tiles.level for tiles in self._tiles]
            self.icc_profile = page.iccprofile
            self.claim = (_ome_claim(file.ome_metadata, number) if file.ome_metadata else None) or _tag_claim(page)
            on_error.pop_all()

    def read(self, level: int, box: Box, shrink: int) -> Pixels:
        return self._tiles[level].read(box, shrink)

    def close(self) -> None:
        self._file.close()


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
