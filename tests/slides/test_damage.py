import struct
import subprocess
import sys

import imagecodecs
import numpy as np
import psutil
import pytest
import tifffile

from slideseek.tasks.slides import SlideError, TileCache, UnreadableRegionError, open_slide, readers, survey
from tests.support.slides import damage_tile, glass, position_image, tissue_slide, write_tiff


@pytest.mark.parametrize(("compression", "keep"), [("jpeg", 0), ("jpeg", 900), ("zlib", 0)])
@pytest.mark.parametrize("direct", [True, False])
def test_a_bad_tile_costs_only_the_fields_that_touch_it(tmp_path, monkeypatch, compression, keep, direct):
    if not direct:  # as for the formats that only OpenSlide decodes
        monkeypatch.setattr(readers, "TiffReader", readers.ScannerReader)
    pixels = position_image(2000, 1500)
    path = write_tiff(tmp_path / "a.tiff", pixels, compression=compression)
    damage_tile(path, 800, 600, keep=keep)
    with open_slide(path, cache=TileCache(tmp_path / "cache")) as slide:
        for downsample in (1, 2, 1):
            with pytest.raises(UnreadableRegionError, match="damaged"):
                slide.read_field(700, 500, 200, 200, downsample=downsample)
            beside = slide.read_field(768 - 100 * downsample, 512, 100, 100, downsample=downsample)
            assert np.abs(beside.pixels[0, 0].astype(int) - pixels[512, 768 - 100 * downsample]).max() < 8
    assert not list(tmp_path.glob("cache/*/*/0/c.2.3.0"))


def test_damage_in_the_overview_is_recorded_and_is_not_tissue(tmp_path):
    path = tissue_slide(tmp_path / "a.tiff", levels=(1,))
    damage_tile(path, 1100, 1100)
    with open_slide(path) as slide:
        found = survey(slide)
    assert found.overview.unread == [(1024, 1024, 512, 512)]
    assert len(found.regions) == 1


def test_a_file_cut_short_never_gives_blank_pixels(tmp_path):
    path = write_tiff(tmp_path / "a.tiff", position_image(2000, 1500), levels=(1,), compression="jpeg")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(SlideError, match="damaged"), open_slide(path) as slide:
        slide.read_field(1500, 1300, 100, 100)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b"just text", "not a slide"), (b"II*\0\xff\xff\0\0", "damaged"), (None, "does not exist")],
)
def test_a_file_that_is_no_slide_says_why(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.svs").write_bytes(content)
    with pytest.raises(SlideError, match=cause):
        open_slide(tmp_path / "a.svs")


def test_an_absurd_header_is_refused_by_the_limit(tmp_path):
    path = write_tiff(tmp_path / "a.tiff", glass(300, 300), levels=(1,))
    with tifffile.TiffFile(path) as tiff:
        places = [tiff.pages[0].tags[name].valueoffset for name in ("ImageWidth", "ImageLength")]
    with path.open("r+b") as file:
        for place in places:
            file.seek(place)
            file.write(struct.pack("<I", 900_000_000))
    with pytest.raises(SlideError, match="the limit is 2,000,000 px"):
        open_slide(path)


def test_many_slides_leave_nothing_open(tmp_path):
    path, process = write_tiff(tmp_path / "a.tiff", glass(600, 600)), psutil.Process()
    open_slide(path).close()
    descriptors, memory = process.num_fds(), process.memory_info().rss
    for _ in range(300):
        with open_slide(path) as slide:
            slide.read_field(0, 0, 500, 500)
    assert process.num_fds() <= descriptors
    assert process.memory_info().rss < memory + 50e6


@pytest.mark.slow
@pytest.mark.parametrize("compression", ["jpeg", "zlib"])
def test_ten_gigapixels_in_one_level_take_under_a_gigabyte(tmp_path, compression):
    encode = imagecodecs.jpeg8_encode if compression == "jpeg" else imagecodecs.zlib_encode
    blank, pink = (bytes(encode(np.full((512, 512, 3), c, np.uint8))) for c in ((243, 242, 244), (220, 150, 190)))
    tiles = (pink if 90 <= row < 100 and 120 <= column < 140 else blank for row in range(196) for column in range(196))
    options = {"photometric": "ycbcr", "subsampling": (2, 2)} if compression == "jpeg" else {}
    shape = (196 * 512, 196 * 512, 3)
    tifffile.imwrite(
        tmp_path / "a.tiff", tiles, shape=shape, dtype="uint8", tile=(512, 512), compression=compression, **options
    )
    script = (
        "import sys; from slideseek.tasks.slides import *\n"
        "with open_slide(sys.argv[1], 0.5) as slide:\n"
        "    slide.read_field(50000, 40000, 896, 896, mpp=16); print(*survey(slide).regions[0].box)\n"
        "print(*[line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')])"
    )
    *box, peak_kb = map(int, subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.tiff"]).split())
    assert box == pytest.approx([120 * 512, 90 * 512, 20 * 512, 10 * 512], abs=200)
    assert peak_kb < 1e6
