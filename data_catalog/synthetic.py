"""Drawn tissue for the demo. It imitates the colours of H&E, and is not histology."""

import csv
import json
import shutil
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifffile
from numpy.typing import NDArray

MPP = 0.5
TILE = 448
NORMAL, GLANDULAR, SOLID = "Synthetic normal tissue", "Synthetic glandular carcinoma", "Synthetic solid carcinoma"
_GLASS = (243, 242, 244)
_GRID = (20, 36)  # tiles
_VARIANTS = 12


def draw_tissue(kind: str, side: int, rng: np.random.Generator) -> NDArray[Any]:
    """Return one square of a kind of tissue at 0.5 mpp."""
    base = {NORMAL: (232, 170, 200), GLANDULAR: (205, 150, 200), SOLID: (176, 130, 196)}[kind]
    fibres = cv2.resize(rng.normal(0, 9, (side // 8, side // 24)), (side, side), interpolation=cv2.INTER_CUBIC)
    pixels = np.clip(np.add(base, rng.normal(0, 3, 3)) + fibres[..., None], 0, 255).astype(np.uint8)

    def nucleus(x: float, y: float, size: float, angle: float) -> None:
        colour = np.add((88, 52, 140), rng.normal(0, 10)).tolist()
        cv2.ellipse(pixels, ((x, y), (size * 1.6, size), angle), colour, cv2.FILLED, cv2.LINE_AA)

    count, size = {NORMAL: (45, 8), GLANDULAR: (40, 9), SOLID: (330, 15)}[kind]
    for x, y in rng.uniform(0, side, (round(count * (side / TILE) ** 2), 2)):
        nucleus(x, y, size * rng.uniform(0.7, 1.3), rng.uniform(0, 180))
    for x, y in rng.uniform(0, side, (round(13 * (side / TILE) ** 2) if kind == GLANDULAR else 0, 2)):
        radius = rng.uniform(28, 48)
        cv2.circle(pixels, (int(x), int(y)), int(radius + 14), (186, 132, 196), cv2.FILLED, cv2.LINE_AA)
        cv2.circle(pixels, (int(x), int(y)), int(radius - 16), _GLASS, cv2.FILLED, cv2.LINE_AA)
        for angle in np.arange(0, 2 * np.pi, 15 / radius):
            nucleus(x + radius * np.cos(angle), y + radius * np.sin(angle), 13, np.degrees(angle))
    return pixels


def draw_slide(path: Path, kind: str, rng: np.random.Generator) -> list[list[int]]:
    """Write a pyramidal TIFF with three islands; return the ring around its lesion, which is empty for NORMAL."""
    rows, columns = np.indices(_GRID)
    centres = np.array([(6, 6), (13, 18), (7, 30)]) + rng.integers(-1, 2, (3, 2))
    layout = np.zeros(_GRID, int)  # 0 is glass; the rest index `tiles`
    for row, column in centres:
        island = np.hypot(rows - row, columns - column) < rng.uniform(3.4, 4.8)
        layout[island] = rng.integers(1, 1 + _VARIANTS, island.sum())
    row, column = (centres[rng.integers(3)] - 2).tolist()
    if kind != NORMAL:
        layout[row : row + 4, column : column + 4] = rng.integers(1 + _VARIANTS, 1 + 2 * _VARIANTS, (4, 4))
    tiles = [np.full((TILE, TILE, 3), _GLASS, np.uint8)]
    tiles += [draw_tissue(name, TILE, rng) for name in (NORMAL, kind) for _ in range(_VARIANTS)]
    options: dict[str, Any] = {
        "tile": (TILE, TILE),
        "compression": "jpeg",
        "resolutionunit": "CENTIMETER",
        "metadata": None,
    }
    with tifffile.TiffWriter(path) as tiff:
        shape = (_GRID[0] * TILE, _GRID[1] * TILE, 3)
        tiff.write((tiles[n] for n in layout.flat), shape=shape, dtype="uint8", resolution=(1e4 / MPP,) * 2, **options)
        for step in (4, 16):
            small = [cv2.resize(tile, (TILE // step,) * 2, interpolation=cv2.INTER_AREA) for tile in tiles]
            level = np.vstack([np.hstack([small[n] for n in line]) for line in layout])
            tiff.write(level, subfiletype=1, resolution=(1e4 / MPP / step,) * 2, **options)
    corners = [(0, 0), (4, 0), (4, 4), (0, 4), (0, 0)] if kind != NORMAL else []
    return [[(column + across) * TILE, (row + down) * TILE] for across, down in corners]


def draw_cohort(folder: Path, slides: int = 3, seed: int = 0) -> Path:
    """Return the path of a cohort table with ground truth. A cohort that is already there is kept."""
    table = folder / "cohort.csv"
    if table.exists():
        return table
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    rows = [("slide", "site", "stain", "diagnosis", "annotations")]
    for number in range(slides):
        kind, name = (GLANDULAR, SOLID, NORMAL)[number % 3], f"synthetic-{number + 1}"
        ring = draw_slide(folder / f"{name}.tiff", kind, rng)
        lesion = {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [ring]},
            "properties": {"objectType": "annotation", "classification": kind},
        }
        (folder / f"{name}.geojson").write_text(
            json.dumps({"type": "FeatureCollection", "features": [lesion] if ring else []})
        )
        rows.append((f"{name}.tiff", "synthetic", "H&E", kind, f"{name}.geojson"))
    with table.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return table


def draw_demo(folder: Path) -> Path:
    """Draw slides to train on, to evaluate on and to screen; return the pipeline's config file."""
    for seed, (name, slides) in enumerate({"cohort": 3, "held-out": 3, "training": 9}.items()):
        draw_cohort(folder / name, slides, seed)
    source = (
        "name: synthetic\npath: training/cohort.csv\nlicence: drawn by slideseek\noutside_is_normal: true\n"
        "fields_per_slide: 8\n"
    )
    (folder / "slides.yaml").write_text(source)
    return Path(shutil.copy(Path(__file__).with_name("demo_pipeline.yaml"), folder / "pipeline.yaml"))
