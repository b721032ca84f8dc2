"""Small slides whose right pixels are known."""

import cv2
import numpy as np
import tifffile

from slideseek.data_catalog.synthetic import NORMAL, SOLID, draw_tissue

GLASS = (243, 242, 244)


def position_image(width, height):
    """Smooth waves, so that a pixel's colour tells where it is."""
    y, x = np.mgrid[:height, :width].astype(np.float32)
    channels = (128 + 100 * np.sin(x / 61), 128 + 100 * np.sin(y / 47), 40 + 100 * x / width + 100 * y / height)
    return np.dstack(channels).round().astype(np.uint8)


def glass(width, height):
    return np.full((height, width, 3), GLASS, np.uint8)


def write_tiff(path, pixels, mpp=0.5, levels=(1, 4), compression="zlib", tile=256, extra_pages=(), **options):
    """`mpp` is a generic resolution tag: one figure, one for each axis, or None."""
    across, down = mpp if isinstance(mpp, tuple) else (mpp, mpp)
    with tifffile.TiffWriter(path) as tiff:
        for factor in levels:
            height, width = pixels.shape[0] // factor, pixels.shape[1] // factor
            level = cv2.resize(
                pixels[: height * factor, : width * factor], (width, height), interpolation=cv2.INTER_AREA
            )
            scale = {"resolution": (1e4 / across / factor, 1e4 / down / factor), "resolutionunit": 3} if mpp else {}
            tiff.write(
                level,
                tile=(tile, tile),
                compression=compression,
                subfiletype=int(factor > 1),
                metadata=None,
                **scale,
                **options,
            )
        for description, page in extra_pages:
            tiff.write(page, description=description, metadata=None, subfiletype=1, rowsperstrip=16)
    return path


def tissue_slide(path, kind=SOLID, side=1800, seed=0, **options):
    """One square of drawn tissue on glass, four fields large."""
    pixels = glass(side + 500, side + 300)
    pixels[100 : 100 + side, 300 : 300 + side] = draw_tissue(kind, side, np.random.default_rng(seed))
    return write_tiff(path, pixels, **{"compression": "jpeg", **options})


def normal_slide(path, **options):
    return tissue_slide(path, NORMAL, **options)


def damage_tile(path, x, y, page=0, keep=0):
    """Zero the tile that holds a pixel, apart from its first bytes."""
    with tifffile.TiffFile(path) as tiff:
        level = tiff.pages[page]
        index = y // level.tilelength * -(-level.imagewidth // level.tilewidth) + x // level.tilewidth
        offset, size = level.dataoffsets[index], level.databytecounts[index]
    with path.open("r+b") as file:
        file.seek(offset + keep)
        file.write(bytes(size - keep))
