"""Ordinary images, read the same way for curation, training and inference."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from slideseek.configs.errors import InputError
from slideseek.models.interface import Picture

MAX_MEGAPIXELS = 260  # UniToPatho's largest images have 251
_FORMATS = ["JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF"]
_LONGEST_SENT = 2048  # no model here looks at more
_ORIENTATION = 0x0112
Image.MAX_IMAGE_PIXELS = MAX_MEGAPIXELS * 1_000_000


class UnreadableImageError(InputError):
    pass


def open_rgb(source: Path | bytes, max_megapixels: float = MAX_MEGAPIXELS) -> Image.Image:
    """Return the whole image upright, in 8-bit RGB, with transparency as white."""
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=_FORMATS) as file:
            if file.width * file.height > max_megapixels * 1e6:
                raise ValueError(f"it is over the limit of {max_megapixels:g} megapixels")
            image = ImageOps.exif_transpose(file)
        if image.mode.startswith("I;16"):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image if image.mode == "RGB" else image.convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = (
            "it is not an image"
            if isinstance(error, UnidentifiedImageError)
            else getattr(error, "strerror", None) or error
        )
        raise UnreadableImageError(
            f"cannot read {source if isinstance(source, Path) else 'an image'}: {cause}"
        ) from None


def picture_of_image(image: Image.Image, *, lossless: bool = False) -> Picture:
    """Encoding afresh drops the file's metadata, which can name the patient."""
    if max(image.size) > _LONGEST_SENT:
        image = ImageOps.contain(image, (_LONGEST_SENT, _LONGEST_SENT), Image.Resampling.LANCZOS)
    encoded, bare = io.BytesIO(), Image.fromarray(np.asarray(image))
    if lossless:
        bare.save(encoded, "PNG", compress_level=1)
    else:
        bare.save(encoded, "JPEG", quality=95, subsampling=0)
    return Picture(encoded.getvalue())


def load_picture(path: Path) -> Picture:
    """Small images go without loss; for large ones PNG would cost more than the model."""
    image = open_rgb(path)
    return picture_of_image(image, lossless=image.width * image.height <= 512 * 512)
