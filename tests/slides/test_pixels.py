import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from slideseek.tasks.slides import Box, NotBrightfieldError, SlideError, open_slide, readers, survey
from tests.support.slides import glass, position_image, write_tiff

PIXELS = position_image(4099, 3075)


def by_openslide(path, x, y, side, downsample):
    """From level 0, which is the truth that every other level approximates."""
    with openslide.OpenSlide(path) as slide:
        region = slide.read_region((x, y), 0, (int(side * downsample) + 1,) * 2)
    on_white = Image.alpha_composite(Image.new("RGBA", region.size, "white"), region).convert("RGB")
    return np.asarray(on_white.resize((side, side), Image.Resampling.BOX, (0, 0, side * downsample, side * downsample)))


def difference(first, second):
    return np.abs(first.astype(int) - second).mean()


@pytest.fixture(scope="module", params=[("zlib", (1, 4)), ("jpeg", (1, 4)), ("jpeg", (1,)), ("zlib", (1, 3, 9))])
def waves(request, tmp_path_factory):
    compression, levels = request.param
    return write_tiff(tmp_path_factory.mktemp("waves") / "a.tiff", PIXELS, levels=levels, compression=compression)


@given(x=st.integers(-300, 4200), y=st.integers(-300, 3200), downsample=st.floats(1, 18))
def test_fields_agree_with_openslide_anywhere(waves, x, y, downsample):
    with open_slide(waves, icc=False) as slide, open_slide(waves, cache=False) as uncached:
        field = slide.read_field(x, y, 96, 96, downsample=downsample)
        assert difference(field.pixels, uncached.read_field(x, y, 96, 96, downsample=downsample).pixels) < 0.2
    assert difference(field.pixels, by_openslide(waves, x, y, 96, downsample)) < 3


@pytest.mark.parametrize(
    "name",
    [
        "1065626.svs",
        "CropBreastSlide.tiff",
        "cmu-1-small-region.svs",
        "duodenum-tubular-adenoma_HE.tiff",
        "tcga-cr-7395-01a-01-ts1.svs",
        "test3-DAPI-2-(387).ndpi",
        "dicom_camelyon_jpeg/multi_frame_jpeg_camelyon_challenge_image.dcm",
    ],
)
def test_real_slides_agree_with_openslide(shared, name):
    path = shared / "data/slides" / name
    with open_slide(path, icc=False) as slide:
        regions = survey(slide).regions
        centre = max(regions, key=lambda r: r.area_px).box.centre if regions else (2000, 3500)
        for x, y in (map(int, centre), (slide.width - 130, slide.height - 150)):
            for downsample, tolerance in ((1, 1), (1.9, 6), (2, 8), (4, 9), (8, 12)):
                field = slide.read_field(x, y, 200, 200, downsample=downsample)
                assert difference(field.pixels, by_openslide(path, x, y, 200, downsample)) < tolerance


def test_the_ome_tiff_that_openslide_refuses_has_tissue_colours(shared):
    with open_slide(shared / "data/slides/OS-1-detail.ome.tif") as slide:
        red, green, blue = slide.read_field(100, 100, 400, 400, mpp=0.5).pixels.mean(axis=(0, 1))
        assert slide.mpp == pytest.approx(0.2271, abs=1e-4)
    assert 60 < green < red < blue


def test_an_inexact_level_serves_its_round_downsample(tmp_path, monkeypatch):
    levels, read = [], readers.TiffReader.read
    monkeypatch.setattr(readers.TiffReader, "read", lambda r, level, *a: levels.append(level) or read(r, level, *a))
    with open_slide(write_tiff(tmp_path / "a.tiff", PIXELS), cache=False) as slide:
        whole = slide.read_field(2000, 1000, 200, 100, mpp=2.0).pixels
        halves = [slide.read_field(x, 1000, 100, 100, mpp=2.0).pixels for x in (2000, 2400)]
    assert set(levels) == {1}
    assert np.array_equal(whole, np.hstack(halves))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("raw.tif", {}),
        ("big-endian.tif", {"byteorder": ">", "rowsperstrip": 50}),
        ("strips.tif", {"compression": "lzw", "rowsperstrip": 37}),
        ("one-strip.tif", {"compression": "zlib", "rowsperstrip": 700}),
        ("planar.tif", {"planarconfig": "separate", "photometric": "rgb", "compression": "zlib"}),
        ("channels.ome.tif", {"ome": True, "photometric": "minisblack", "tile": (128, 128)}),
        ("tiled.ome.tif", {"ome": True, "tile": (128, 256), "compression": "zstd"}),
        ("sixteen-bits.tif", {}),
        ("plain.png", None),
    ],
)
def test_other_layouts_give_exact_pixels(tmp_path, name, options):
    pixels, path = PIXELS[:700, :900], tmp_path / name
    if options is None:
        Image.fromarray(pixels).save(path)
    else:
        stored = pixels.transpose(2, 0, 1) if "photometric" in options else pixels
        tifffile.imwrite(path, stored.astype(np.uint16) * 257 if "sixteen" in name else stored, **options)
    with open_slide(path) as slide:
        assert np.array_equal(slide.read_field(333, 222, 500, 400).pixels, pixels[222:622, 333:833])
        small = slide.read_field(0, 0, 200, 150, downsample=4).pixels
    assert difference(small, np.asarray(Image.fromarray(pixels[:600, :800]).reduce(4))) < 0.6


def test_an_ome_pyramid_is_read_with_its_units_and_without_its_label(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif", ome=True) as tiff:
        tiff.write(np.full((90, 90, 3), (255, 0, 255), np.uint8), metadata={"Name": "label"})
        sizes = {f"PhysicalSize{axis}{key}": value for axis in "XY" for key, value in (("", 250), ("Unit", "nm"))}
        tiff.write(PIXELS[:1024, :2048], tile=(256, 256), subifds=1, metadata=sizes)
        tiff.write(PIXELS[:1024:4, :2048:4], tile=(256, 256), subfiletype=1)
    with open_slide(tmp_path / "a.ome.tif") as slide:
        assert (slide.width, slide.mpp, slide.level_downsamples) == (2048, 0.25, [1, 4])


def test_a_multichannel_scan_is_named_as_fluorescence(tmp_path):
    tifffile.imwrite(tmp_path / "a.ome.tif", np.zeros((5, 300, 300), np.uint16), ome=True, metadata={"axes": "CYX"})
    with pytest.raises(NotBrightfieldError, match="fluorescence"):
        open_slide(tmp_path / "a.ome.tif")


def test_unscanned_areas_are_white_and_the_overview_keeps_to_the_bounds(tmp_path):
    pink = zlib.compress(np.full((256, 256, 3), (220, 150, 190), np.uint8))
    tiles = (
        pink if row >= 4 and column >= 6 and (row, column) != (4, 6) else b""
        for row in range(8)
        for column in range(10)
    )
    tifffile.imwrite(
        tmp_path / "a.tiff", tiles, shape=(2048, 2560, 3), dtype="uint8", tile=(256, 256), compression="zlib"
    )
    with open_slide(tmp_path / "a.tiff", mpp=0.5) as slide:
        assert slide.bounds == Box(1536, 1024, 1024, 1024)
        assert slide.read_field(1600, 1100, 50, 50).pixels.min() == 255
        found = survey(slide)
    assert found.overview.box == found.regions[0].box == (1536, 1024, 1024, 1024)


@pytest.mark.parametrize("factors", [(1, 2, 4), (1, 4, 8), (1, 8, 16), (1, 16, 4), (1, 3, 32)])
def test_a_generic_tiff_has_the_levels_that_openslide_finds(tmp_path, factors):
    path = write_tiff(tmp_path / "a.tiff", PIXELS, levels=factors, extra_pages=[("label", PIXELS[:300, :500])])
    with open_slide(path) as slide, openslide.OpenSlide(path) as reference:
        assert slide.level_downsamples == pytest.approx(reference.level_downsamples, rel=0.02)
        assert slide.mpp == pytest.approx(float(reference.properties["openslide.mpp-x"]))


def test_levels_kept_as_sub_images_are_used(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tiff") as tiff:
        tiff.write(PIXELS[:1024, :1024], tile=(256, 256), subifds=1, metadata=None)
        tiff.write(PIXELS[:1024:4, :1024:4], tile=(256, 256), subfiletype=1, metadata=None)
    with open_slide(tmp_path / "a.tiff") as slide:
        assert slide.level_downsamples == [1, 4]


def test_transparency_becomes_white(tmp_path):
    Image.new("RGBA", (300, 200), (0, 0, 0, 0)).save(tmp_path / "a.png")
    with open_slide(tmp_path / "a.png") as slide:
        assert slide.read_field(0, 0, 100, 100, downsample=2).pixels.min() == 255


def test_an_icc_profile_is_applied_once_whatever_the_cache_holds(tmp_path):
    # Swapping the red and green primaries makes a profile that is clearly not sRGB.
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"----").replace(b"gXYZ", b"rXYZ").replace(b"----", b"gXYZ")
    path = write_tiff(tmp_path / "a.tiff", np.full((300, 400, 3), (200, 40, 90), np.uint8), iccprofile=swapped)
    for icc, colour in ((True, (40, 200, 90)), (False, (200, 40, 90)), (True, (40, 200, 90))):
        with open_slide(path, icc=icc) as slide:
            assert slide.read_field(10, 10, 20, 20).pixels[5, 5] == pytest.approx(colour, abs=2)


def test_threads_can_share_a_slide(waves):
    with open_slide(waves, cache=False) as slide, ThreadPoolExecutor(4) as pool:
        places = range(0, 3000, 150)
        together = list(pool.map(lambda x: slide.read_field(x, x // 2, 300, 300).pixels, places))
        assert all(
            np.array_equal(got, slide.read_field(x, x // 2, 300, 300).pixels)
            for x, got in zip(places, together, strict=True)
        )


@pytest.mark.parametrize("arguments", [(0, 10, 1.0), (5000, 10, 1.0), (10, 10, 0.0), (10, 10, float("nan"))])
def test_an_absurd_field_is_refused(tmp_path, arguments):
    with (
        open_slide(write_tiff(tmp_path / "a.tiff", glass(300, 300))) as slide,
        pytest.raises(SlideError, match="must be"),
    ):
        slide.read_field(0, 0, *arguments)
