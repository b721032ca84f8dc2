"""One reader a file format, and the choice between them."""

from pathlib import Path

import openslide

from slideseek.tasks.slides.errors import SlideError
from slideseek.tasks.slides.readers.base import Reader, check_size
from slideseek.tasks.slides.readers.image import ImageReader
from slideseek.tasks.slides.readers.scanner import ScannerReader
from slideseek.tasks.slides.readers.tiff import TiffReader

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def open_reader(path: Path) -> Reader:
    try:
        reader = _choose(path)
    except SlideError:
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        raise SlideError(f"the file is damaged or incomplete: {error}") from error
    try:
        check_size(reader.levels[0].width, reader.levels[0].height)
    except SlideError:
        reader.close()
        raise
    return reader


def _choose(path: Path) -> Reader:
    if path.is_dir():
        from slideseek.tasks.slides.readers.ome_zarr import OmeZarrReader  # zarr takes 0.2 s to import

        return OmeZarrReader(path)
    with path.open("rb") as file:
        signature = file.read(4)
    if not signature:
        raise SlideError("the file is empty")
    vendor = openslide.OpenSlide.detect_format(path)
    # Of a TIFF with no vendor, OpenSlide sees neither sub-images nor OME's pixel size, and it is slow to open one.
    if vendor not in (None, "generic-tiff"):
        return ScannerReader(path, vendor)
    return TiffReader(path, vendor or "tiff") if signature in _TIFF_SIGNATURES else ImageReader(path)
