"""One timed job in a fresh process, by one library. Each job yields marks around what is timed."""

import json
import sys
import time
from pathlib import Path

SIDE = 896


def slideseek_fields(path, fields, cache):
    from slideseek.tasks.slides import TileCache, open_slide

    for number, (x, y, mpp, scan_mpp) in enumerate(fields):
        # A cache for each field, so that no first read is served by an earlier field's chunks.
        with open_slide(path, scan_mpp, cache=TileCache(Path(cache) / str(number)), icc=False) as slide:
            yield "start"
            slide.read_field(x, y, SIDE, SIDE, mpp=mpp)
            yield "stop"


def _resized(slide, fields, read):
    from PIL import Image

    for x, y, mpp, scan_mpp in fields:
        downsample = max(1, mpp / scan_mpp)
        level = slide.get_best_level_for_downsample(downsample * 1.01)
        factor = slide.level_downsamples[level]
        yield "start"
        read(x, y, level, factor, round(SIDE * downsample / factor)).resize((SIDE, SIDE), Image.Resampling.LANCZOS)
        yield "stop"


def openslide_fields(path, fields, _):
    import openslide

    slide = openslide.OpenSlide(path)
    yield from _resized(
        slide, fields, lambda x, y, level, _, side: slide.read_region((x, y), level, (side, side)).convert("RGB")
    )


def fastslide_fields(path, fields, _):
    import cv2
    import fastslide

    slide = fastslide.FastSlide.from_file_path(path)
    for x, y, mpp, scan_mpp in fields:
        downsample = max(1, mpp / scan_mpp)
        level = slide.get_best_level_for_downsample(downsample * 1.01)
        factor = slide.level_downsamples[level]
        side = round(SIDE * downsample / factor)
        yield "start"
        pixels = slide.read_region((int(x / factor), int(y / factor)), level, (side, side)).numpy()
        cv2.resize(pixels, (SIDE, SIDE))  # the same filter as slideseek's, and far quicker than Pillow's
        yield "stop"


def slideseek_survey(path, _, cache):
    from slideseek.tasks.slides import TileCache, open_slide, survey

    yield "start"
    with open_slide(path, cache=TileCache(Path(cache))) as slide:
        survey(slide)
    yield "stop"


def lazyslide_survey(path, *_):
    import lazyslide

    find_tissues, open_wsi = lazyslide.pp.find_tissues, lazyslide.open_wsi
    yield "start"
    find_tissues(open_wsi(path, reader="openslide", store=None))
    yield "stop"


def main() -> None:
    name, path, fields, cache = sys.argv[1:]
    wall = cpu = 0.0
    for mark in globals()[name](path, json.loads(fields), cache):
        sign = {"start": -1, "stop": 1}[mark]
        wall += sign * time.perf_counter()
        cpu += sign * time.process_time()
    print(json.dumps({"wall": wall, "cpu": cpu}))


if __name__ == "__main__":
    main()
