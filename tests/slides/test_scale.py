import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from slideseek.tasks.slides import SlideError, UnknownScaleError, open_slide
from tests.support.slides import glass, write_tiff


@pytest.mark.parametrize("mpp", [None, 25400 / 72, 0.027, (0.25, 0.5)])
def test_a_missing_or_unbelievable_tag_means_scale_unknown(tmp_path, mpp):
    path = write_tiff(tmp_path / "a.tiff", glass(600, 400), mpp)
    with open_slide(path) as slide:
        assert slide.mpp is None
        assert slide.read_field(0, 0, 50, 50, downsample=2).mpp is None
        with pytest.raises(UnknownScaleError, match="scale unknown"):
            slide.read_field(0, 0, 50, 50, mpp=1.0)
    with open_slide(path, mpp=0.25) as slide:
        assert slide.read_field(0, 0, 50, 50, mpp=1.0).box == (0, 0, 200, 200)


@pytest.mark.parametrize(
    ("header", "mpp"), [("MPP = 4.0", 4.0), ("AppMag = 40|MPP = 4.0", None), ("MPP = 0.027", None)]
)
def test_a_scanner_is_trusted_where_a_tag_is_not(tmp_path, header, mpp):
    with open_slide(write_tiff(tmp_path / "a.svs", glass(600, 400), None, description=f"Aperio x|{header}")) as slide:
        assert (slide.format, slide.mpp) == ("aperio", mpp)


@pytest.mark.parametrize("mpp", [0, -1, float("nan"), 5000])
def test_an_impossible_override_is_refused(tmp_path, mpp):
    with pytest.raises(SlideError, match="mpp must be between"):
        open_slide(write_tiff(tmp_path / "a.tiff", glass(300, 300)), mpp)


def test_dpi_in_a_png_is_not_a_scale(tmp_path):
    Image.fromarray(glass(300, 200)).save(tmp_path / "a.png", dpi=(96, 96))
    with open_slide(tmp_path / "a.png") as slide:
        assert slide.mpp is None
        assert "264.6" in slide.scale.source


@pytest.mark.parametrize("scan_mpp", [0.25, 0.265, 0.5])
@pytest.mark.parametrize("mpp", [0.5, 0.8, 2.0])
def test_a_disc_has_its_true_size_and_place_at_any_scale(tmp_path, scan_mpp, mpp):
    pixels = glass(2400, 2000)
    cv2.circle(pixels, (1500 * 16, 1100 * 16), round(50 / scan_mpp * 16), (0, 0, 0), cv2.FILLED, shift=4)
    with open_slide(write_tiff(tmp_path / "a.tiff", pixels, scan_mpp)) as slide:
        field = slide.read_field(1201, 803, 500, 500, mpp=mpp)
    darkness = np.clip(1 - field.pixels[..., 1] / 242, 0, 1)
    assert field.mpp == mpp
    assert 2 * np.sqrt(darkness.sum() / np.pi) == pytest.approx(100 / mpp, abs=1)
    centre = (darkness.sum(axis=0) * (np.arange(500) + 0.5)).sum() / darkness.sum()
    assert centre == pytest.approx((1500.5 - 1201) * scan_mpp / mpp, abs=0.15)


def test_a_field_is_never_enlarged(tmp_path):
    board = np.dstack([(np.indices((900, 1100)).sum(axis=0) % 2 * 255).astype(np.uint8)] * 3)
    with open_slide(write_tiff(tmp_path / "a.tiff", board, levels=(1, 4, 16))) as slide:
        field = slide.read_field(301, 200, 64, 32, mpp=0.25)
    assert (field.mpp, field.box) == (0.5, (301, 200, 64, 32))
    assert np.array_equal(field.pixels, board[200:232, 301:365])


def test_pixels_that_are_not_square_are_made_so(tmp_path):
    metadata = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.55}
    tifffile.imwrite(tmp_path / "a.ome.tif", glass(900, 900), ome=True, tile=(256, 256), metadata=metadata)
    with open_slide(tmp_path / "a.ome.tif") as slide:
        assert slide.read_field(0, 0, 220, 220, mpp=1.0).box == (0, 0, 440, 400)
