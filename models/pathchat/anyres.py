"""AnyRes: an image becomes a grid of at most four tiles, led by a thumbnail when there is more than one."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

MAX_TILES = 4
_GRIDS = sorted(
    ((columns, rows) for columns in range(1, MAX_TILES + 1) for rows in range(1, MAX_TILES // columns + 1)),
    key=lambda grid: grid[0] * grid[1],
)


def choose_grid(width: int, height: int, tile: int) -> tuple[int, int, float]:
    """Return the columns and rows of the smallest grid that keeps the most detail, and the scale, at most 1."""
    scales = [min(1.0, columns * tile / width, rows * tile / height) for columns, rows in _GRIDS]
    return *_GRIDS[scales.index(max(scales))], max(scales)


def count_tiles(width: int, height: int, tile: int) -> int:
    columns, rows, _ = choose_grid(width, height, tile)
    return columns * rows + (columns * rows > 1)


def split_into_tiles(image: Image.Image, tile: int) -> NDArray[np.uint8]:
    """Return (tiles, rows, columns, RGB). The padding is white, like glass."""
    columns, rows, scale = choose_grid(*image.size, tile)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    fitted = image.resize(size, Image.Resampling.BICUBIC)
    padded = Image.new("RGB", (columns * tile, rows * tile), "white")
    padded.paste(fitted, ((padded.width - size[0]) // 2, (padded.height - size[1]) // 2))
    tiles = np.asarray(padded).reshape(rows, tile, columns, tile, 3).swapaxes(1, 2).reshape(-1, tile, tile, 3)
    if len(tiles) == 1:
        return tiles.copy()
    return np.concatenate([np.asarray(fitted.resize((tile, tile), Image.Resampling.BICUBIC))[np.newaxis], tiles])
