"""Plain PNG and JPEG images."""

from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from slideseek.tasks.slides.errors import SlideError
from slideseek.tasks.slides.geometry import Box, Pixels
from slideseek.tasks.slides.readers.base import MAX_DECODED_MEGAPIXELS, Level, Reader, check_decoded_size, to_rgb
from slideseek.tasks.slides.scale import ScaleClaim


class ImageReader(Reader):
    def __init__(self, path: Path) -> None:
        try:
            image = Image.open(path, formats=["PNG", "JPEG"])
        except UnidentifiedImageError:
            raise SlideError("not a slide or image in a supported format") from None
        except Image.DecompressionBombError:
            raise SlideError(f"the image is over the limit of {MAX_DECODED_MEGAPIXELS} megapixels") from None
        with image:
            check_decoded_size(*image.size)
            image.load()
        self._image = image
        self.format = str(image.format).lower()
        self.levels = [Level(*image.size)]
        self.icc_profile = image.info.get("icc_profile")
        if all(dpi := image.info.get("dpi", (0, 0))):
            self.claim = ScaleClaim(25400 / float(dpi[0]), 25400 / float(dpi[1]), declared=False)

    def read(self, level: int, box: Box, shrink: int) -> Pixels:
        part = self._image.crop((box.x, box.y, box.right, box.bottom))
        if part.mode != "I;16":  # Pillow would clip 16-bit grey instead of scaling it
            part = part.convert("RGBA" if part.has_transparency_data else "RGB")
        return to_rgb(np.atleast_3d(np.array(part)), self.background)

    def close(self) -> None:
        self._image.close()
