import os
import subprocess
import sys
import time

import numpy as np
import pytest
import zarr

from slideseek.tasks.slides import TileCache, open_slide
from slideseek.tasks.slides.readers import scanner
from tests.support.slides import position_image, write_tiff

PIXELS = position_image(2100, 1500)


@pytest.fixture
def path(tmp_path):
    return write_tiff(tmp_path / "a.tiff", PIXELS)


@pytest.fixture
def cache(tmp_path):
    return TileCache(tmp_path / "cache")


def read(path, cache, *field):
    with open_slide(path, cache=cache) as slide:
        return slide.read_field(*(field or (0, 0, 2100, 1500))).pixels


def chunks(cache):
    return sorted(cache.root.glob("*/*/c.*"))


def test_zarr_reads_what_the_cache_wrote(path, cache):
    read(path, cache)
    read(path, cache, 0, 0, 1050, 750, 1.0)
    store = zarr.open_group(next(cache.root.glob("*.zarr")), mode="r")
    assert np.array_equal(store["0"][:], PIXELS)
    assert store["1"].shape == (750, 1050, 3)


def test_a_cached_field_needs_no_decoding(path, cache, monkeypatch):
    first = read(path, cache, 300, 200, 500, 500, 0.7)
    monkeypatch.delattr(scanner.ScannerReader, "read")
    assert np.array_equal(read(path, cache, 300, 200, 500, 500, 0.7), first)


def test_lost_and_damaged_chunks_are_read_again_and_mended(path, cache):
    read(path, cache)
    lost, cut, flipped = chunks(cache)[:3]
    good = flipped.read_bytes()
    lost.unlink()
    cut.write_bytes(cut.read_bytes()[:1000])
    flipped.write_bytes(bytes(100) + good[100:])
    assert np.array_equal(read(path, cache), PIXELS)
    assert flipped.read_bytes() == good


def test_a_slide_replaced_in_place_is_not_served_from_the_cache(tmp_path, cache):
    path = write_tiff(tmp_path / "raw.tiff", PIXELS, compression=None)
    before = path.stat()
    read(path, cache)
    write_tiff(path, 255 - PIXELS, compression=None)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert np.array_equal(read(path, cache), 255 - PIXELS)


def test_the_cap_holds_and_the_oldest_slide_goes_first(tmp_path):
    cache = TileCache(tmp_path / "cache", max_gb=0.025)
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/mine.zarr").write_text("not the cache's")
    for number in range(5):
        path = write_tiff(tmp_path / f"{number}.tiff", PIXELS + number)
        assert np.array_equal(read(path, cache), PIXELS + number)
        assert sum(chunk.stat().st_size for chunk in chunks(cache)) <= 25e6
    with open_slide(path) as newest:
        assert len(list(cache.root.glob(f"{newest.fingerprint}.zarr/0/c.*"))) == 9 * 6
    assert (tmp_path / "cache/mine.zarr").exists()


def test_a_cache_that_cannot_be_written_costs_nothing_but_speed(path, tmp_path):
    (tmp_path / "file").touch()
    assert np.array_equal(read(path, TileCache(tmp_path / "file")), PIXELS)


def test_writers_that_race_evict_and_are_killed_never_corrupt_it(path, cache):
    script = (
        "import random, sys; from slideseek.tasks.slides import *\n"
        "good = open_slide(sys.argv[1], cache=False)\n"
        "slide = open_slide(sys.argv[1], cache=TileCache(sys.argv[2], 0.006))\n"
        "print(flush=True)\n"
        "for _ in range(100_000):\n"
        "    field = random.randrange(1600), random.randrange(1000), 500, 500\n"
        "    assert (slide.read_field(*field).pixels == good.read_field(*field).pixels).all()"
    )
    writers = [
        subprocess.Popen([sys.executable, "-c", script, path, cache.folder], stdout=subprocess.PIPE) for _ in range(4)
    ]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        time.sleep(0.3)
        assert writer.poll() is None
        writer.kill()
        writer.communicate()
    assert {chunk.stat().st_size for chunk in chunks(cache)} == {256 * 256 * 3 + 4}
    assert np.array_equal(read(path, cache), PIXELS)
