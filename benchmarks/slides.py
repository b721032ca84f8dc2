"""The slide engine beside its peers: `python -m benchmarks.slides [fields] [survey] [convert]`."""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import measuring
from benchmarks.measuring import SHARED, SLIDESEEK, peer_python, print_header, print_row, run_json
from slideseek.tasks.slides import open_slide, survey

JOBS = Path(__file__).with_name("slide_jobs.py")
SCALES = (0.5, 1, 2, 4, 8)  # 20x to 1.25x
FIELDS_PER_SCALE, REPEATS = 8, 3


def random_fields(path: Path) -> list[tuple[int, int, float, float]]:
    """Fields centred on random tissue, and moved inside the slide, which fastslide needs."""
    rng = np.random.default_rng(1)
    with open_slide(path, cache=False) as slide:
        grid, fields = survey(slide).grid, []
        for mpp in SCALES:
            side = 896 * max(1, mpp / slide.mpp) + 32
            for cell in rng.choice(
                np.argwhere(grid.tissue > 0.5), FIELDS_PER_SCALE * (side < min(slide.width, slide.height))
            ):
                x, y = np.clip(
                    np.subtract(grid.centre_of(*cell), side / 2), 0, (slide.width - side, slide.height - side)
                )
                fields.append((int(x), int(y), mpp, slide.mpp))
    return fields


def timed(python: object, job: str, path: Path, fields: object = (), *, warm: bool = False) -> dict[str, float]:
    """The median of several fresh processes. The slide's file is in the page cache for all."""
    runs = []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as cache:
            runs.append([run_json(python, JOBS, job, path, json.dumps(fields), cache) for _ in range(1 + warm)][-1])
    return {clock: statistics.median(run[clock] for run in runs) for clock in ("wall", "cpu")}


def fields_table(slides: dict[str, Path]) -> None:
    fastslide = peer_python("fastslide", "fastslide", "opencv-python-headless")
    print_header(
        "Slide", "OpenSlide + Pillow, ms", "First read, ms", "Cached, ms", "fastslide, CPU ms", "Cached, CPU ms"
    )
    for name, path in slides.items():
        fields = random_fields(path)
        ours, each = (sys.executable, "slideseek_fields", path, fields), 1000 / len(fields)
        peer = timed(sys.executable, "openslide_fields", path, fields)["wall"]
        first, cached, fast = (
            timed(*ours)["wall"],
            timed(*ours, warm=True),
            timed(fastslide, "fastslide_fields", path, fields)["cpu"],
        )
        against = ((first, peer), (cached["wall"], peer), (cached["cpu"], fast))
        cells = [f"{mine * each:.1f} ({theirs / mine:.1f}x)" for mine, theirs in against]
        print_row(name, peer * each, *cells[:2], fast * each, cells[2])


def survey_table(slides: dict[str, Path]) -> None:
    lazyslide = peer_python("lazyslide", "lazyslide")
    print_header("Slide", "LazySlide `find_tissues`, s", "Open and survey, s")
    for name, path in slides.items():
        peer, ours = (
            timed(lazyslide, "lazyslide_survey", path)["wall"],
            timed(sys.executable, "slideseek_survey", path)["wall"],
        )
        print_row(name, peer, f"{ours:.2f} ({peer / ours:.1f}x)")


def convert_table(slides: dict[str, Path]) -> None:
    ngff_zarr = peer_python("ngff-zarr", "ngff-zarr[cli]").with_name("ngff-zarr")
    print_header("Slide", "ngff-zarr, s", "MB", "`slideseek convert`, s", "MB")
    for name, path in slides.items():
        store, figures = measuring.SCRATCH / "converted.ome.zarr", []
        for command in (
            [ngff_zarr, "-q", "--ome-zarr-version", "0.5", "-i", path, "-o", store],
            [SLIDESEEK, "convert", path, store, "--no-icc"],
        ):
            shutil.rmtree(store, ignore_errors=True)
            started = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            figures += [
                time.perf_counter() - started,
                round(sum(file.stat().st_size for file in store.rglob("*")) / 1e6),
            ]
        shutil.rmtree(store)
        print_row(name, *figures[:2], f"{figures[2]:.1f} ({figures[0] / figures[2]:.1f}x)", figures[3])


def main() -> None:
    measuring.require_shared()
    real = SHARED / "data/slides"
    large = {
        "Duodenum, JPEG, 0.43 gigapixels": real / "duodenum-tubular-adenoma_HE.tiff",
        "Needle, JPEG, 4.9 gigapixels": next(measuring.needle_slides(1, 0).parent.glob("slides/*")),
    }
    small = {"Skin, JPEG, one level": real / "cmu-1-small-region.svs", "IHC, JPEG 2000": real / "1065626.svs"}
    wanted = sys.argv[1:] or ["fields", "survey", "convert"]
    if "fields" in wanted:
        fields_table(large | small)
    if "survey" in wanted:
        survey_table(large | small)
    if "convert" in wanted:
        needle = next(measuring.needle_slides(1, 0, fields=100).parent.glob("slides/*"))
        convert_table(dict(list(large.items())[:1]) | {"Needle, JPEG, 1.2 gigapixels": needle})


if __name__ == "__main__":
    main()
