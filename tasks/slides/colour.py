"""The one place where a scanner's ICC profile is applied."""

import io
import logging
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from slideseek.tasks.slides.geometry import Pixels

_logger = logging.getLogger(__name__)


@lru_cache(maxsize=4)  # one scanner gives all its slides the same profile, and a transform is slow to build
def srgb_transform(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    """Return None when there is nothing to do: the profile is sRGB already, or is not a usable RGB profile."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if (source.profile.profile_description or "").startswith("sRGB IEC61966"):
            return None
        intent = ImageCms.Intent(ImageCms.getDefaultIntent(source))
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), "RGB", "RGB", intent)
    except (OSError, ImageCms.PyCMSError) as error:
        _logger.warning("The slide's ICC profile cannot be used, so its colours stay as stored: %s", error)
        return None


def apply_transform(pixels: Pixels, transform: ImageCms.ImageCmsTransform | None) -> Pixels:
    return pixels if transform is None else np.array(transform.apply(Image.fromarray(pixels)))
