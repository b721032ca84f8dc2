import json
from itertools import combinations

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from slideseek.configs.errors import InputError
from slideseek.data_catalog.synthetic import NORMAL, SOLID, draw_tissue
from slideseek.tasks.slides import Box, open_slide, survey
from slideseek.tasks.slides.islands import in_reading_order, merge_overlapping
from slideseek.tasks.slides.novelty import novelty_map
from tests.support.slides import glass, write_tiff

PINK = (225, 150, 190)
boxes = st.builds(Box, st.integers(-50, 200), st.integers(-50, 200), st.integers(1, 60), st.integers(1, 60))


@pytest.fixture
def surveyed(tmp_path):
    def run(pixels, mpp=8.0, mask=None):
        noisy = np.clip(pixels + np.random.default_rng(0).normal(0, 1.5, pixels.shape), 0, 255).astype(np.uint8)
        with open_slide(write_tiff(tmp_path / "a.tiff", noisy, None, levels=(1,)), mpp, cache=False) as slide:
            return survey(slide, mask)

    return run


def blob(pixels, x, y, radius, colour):
    cv2.circle(pixels, (x, y), radius, colour, cv2.FILLED)


def test_every_fragment_is_listed_in_reading_order_with_its_area(surveyed):
    pixels = glass(1500, 1000)
    for x, y, radius in [(1200, 220, 150), (300, 260, 200), (1000, 800, 8), (200, 790, 60)]:
        blob(pixels, x, y, radius, PINK)
    regions = surveyed(pixels).regions
    assert [(r.label, round(r.box.centre[0], -1)) for r in regions] == [
        ("R1", 300),
        ("R2", 1200),
        ("R3", 200),
        ("R4", 1000),
    ]
    assert regions[0].area_mm2 == pytest.approx(np.pi * 1.6**2, rel=0.04)
    assert regions[0].outline.area == pytest.approx(regions[0].area_px, rel=0.02)


def test_pale_immunostained_and_fatty_tissue_is_found_beside_strong(surveyed):
    pixels = glass(1600, 600)
    for x, colour in ((200, (150, 70, 160)), (600, (238, 229, 238)), (1000, (214, 212, 224))):
        blob(pixels, x, 300, 130, colour)
    for step in range(0, 301, 15):
        cv2.line(pixels, (1250 + step, 150), (1250 + step, 450), (232, 200, 220))
        cv2.line(pixels, (1250, 150 + step), (1550, 150 + step), (232, 200, 220))
    found = surveyed(pixels)
    assert len(found.regions) == 4
    assert found.mask[170:430, 1270:1530].min() == 255


def test_images_with_one_class(surveyed):
    assert surveyed(glass(800, 600)).regions == []
    assert surveyed(draw_tissue(NORMAL, 800, np.random.default_rng(0)), 0.5).mask.min() == 255
    assert surveyed(np.full((600, 800, 3), (236, 220, 232), np.uint8)).mask.min() == 255


@pytest.mark.parametrize("ink", [(30, 150, 110), (30, 60, 180), (35, 35, 40), (210, 30, 40)])
def test_pen_on_glass_is_left_out_and_tissue_under_it_is_kept(surveyed, ink):
    pixels = glass(1500, 1000)
    blob(pixels, 400, 400, 250, PINK)
    blob(pixels, 1150, 300, 90, (80, 40, 130))
    cv2.line(pixels, (100, 850), (1400, 900), ink, 30)
    cv2.line(pixels, (300, 400), (500, 400), ink, 20)
    found = surveyed(pixels)
    assert len(found.regions) == 2
    assert not found.mask[800:].any()
    assert found.mask[400, 400] == found.mask[300, 1150] == 255
    assert "pen" in found.quality.flags


def test_density_follows_the_nuclei_and_blur_and_folds_are_flagged(surveyed, tmp_path):
    pixels = np.hstack([draw_tissue(kind, 896, np.random.default_rng(0)) for kind in (NORMAL, SOLID)])
    sharp = surveyed(pixels, 0.5)
    assert sharp.grid.mean_density(Box(896, 0, 896, 896)) > 1.5 * sharp.grid.mean_density(Box(0, 0, 896, 896))
    assert sharp.quality.flags == []
    soft = cv2.GaussianBlur(pixels, (0, 0), 6)
    with open_slide(write_tiff(tmp_path / "soft.tiff", soft)) as slide:
        assert survey(slide).quality.flags == ["blur"]
    section = glass(1500, 1000)
    blob(section, 700, 500, 400, PINK)
    cv2.line(section, (450, 350), (950, 650), (170, 60, 130), 14)
    assert surveyed(section).quality.flags == ["folds"]


def test_dark_and_coarse_slides_are_named(surveyed):
    dark = np.zeros((600, 800, 3), np.uint8)
    blob(dark, 400, 300, 100, (0, 0, 220))
    assert "fluorescence" in surveyed(dark, 0.5).unsuitable
    margins = np.zeros((1000, 1500, 3), np.uint8)
    margins[300:700, 500:1000] = glass(500, 400)
    blob(margins, 750, 500, 100, PINK)
    found = surveyed(margins)
    assert "too coarse" in found.unsuitable
    assert [region.box for region in found.regions] == [pytest.approx((650, 400, 200, 200), abs=6)]


@pytest.mark.parametrize("properties", [{"tissue_id": 0}, {"objectType": "annotation"}])
def test_geojson_replaces_the_mask(surveyed, tmp_path, properties):
    ring = shapely.box(100, 200, 500, 400).difference(shapely.box(200, 250, 300, 350))
    geometry = json.loads(
        shapely.to_geojson(shapely.GeometryCollection([shapely.MultiPolygon([ring]), shapely.Point(1, 1)]))
    )
    features = [{"type": "Feature", "properties": properties, "geometry": geometry}]
    (tmp_path / "mask.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}), "utf-8-sig")
    found = surveyed(glass(800, 600), mask=tmp_path / "mask.geojson")
    assert [region.box for region in found.regions] == [pytest.approx((100, 200, 400, 200), abs=1)]
    assert found.mask[300, 250] == 0


@pytest.mark.parametrize(
    ("text", "cause"), [("{", "not valid GeoJSON"), (shapely.to_geojson(shapely.box(9e3, 9e3, 1e4, 1e4)), "no outline")]
)
def test_a_useless_mask_is_an_error(surveyed, tmp_path, text, cause):
    (tmp_path / "mask.geojson").write_text(text)
    with pytest.raises(InputError, match=cause):
        surveyed(glass(800, 600), mask=tmp_path / "mask.geojson")


@given(st.lists(boxes, max_size=25))
def test_merged_boxes_hold_every_box_and_do_not_overlap(pieces):
    merged = merge_overlapping(pieces)
    assert all(not first.clip(second).area for first, second in combinations(merged, 2))
    assert all(any(piece.clip(box) == piece for box in merged) for piece in pieces)
    assert sorted(in_reading_order(merged)) == sorted(merged)


@given(boxes, st.integers(1, 40), st.integers(1, 40))
def test_cells_tile_a_box_exactly(box, width, height):
    assert sum(cell.clip(box).area for cell in box.cells(width, height)) == box.area


def test_real_overviews(shared):
    folder = shared / "data/overviews"
    with open_slide(folder / "tissue.jpg") as slide:
        mask, truth = survey(slide).mask > 0, np.array(Image.open(folder / "tissue_mask.tif")) > 0
    assert 2 * (mask & truth).sum() / (mask.sum() + truth.sum()) >= 0.95
    with open_slide(folder / "pen_green.png") as slide:
        found, ink = survey(slide), np.array(Image.open(folder / "pen_green_mask.png"))
    assert (found.pen[ink] > 0).mean() > 0.95
    assert not found.mask[200:400, 100:220][ink[200:400, 100:220]].any()


@pytest.mark.parametrize(
    ("name", "islands"),
    [
        ("slides/1065626.svs", 4),
        ("slides/cmu-1-small-region.svs", 1),
        ("captions/thumbnail_brain-mucormycosis-GMS.jpg", 1),
    ],
)
def test_real_islands(shared, name, islands):
    with open_slide(shared / "data" / name) as slide:
        found = survey(slide)
    assert (len(found.regions), found.quality.flags) == (islands, [])


def test_the_prior_finds_tissue_unlike_the_rest_though_it_is_no_denser(tmp_path):
    rng = np.random.default_rng(0)
    pixels = np.vstack([np.hstack([draw_tissue(NORMAL, 512, rng) for _ in range(16)]) for _ in range(12)])
    pixels[3000:4200, 5000:6200] = cv2.GaussianBlur(pixels[3000:4200, 5000:6200], (0, 0), 8)
    with open_slide(write_tiff(tmp_path / "a.tiff", pixels, compression="jpeg")) as slide:
        grid = survey(slide).grid
        novelty = novelty_map(slide, grid)
    x, y = grid.centre_of(*np.unravel_index(novelty.argmax(), novelty.shape))
    assert 5000 < x < 6200 and 3000 < y < 4200


def test_tissue_in_which_a_driver_finds_no_nuclei_is_still_tissue(tmp_path):
    pixels = draw_tissue(NORMAL, 1024, np.random.default_rng(0))
    with open_slide(write_tiff(tmp_path / "a.tiff", pixels)) as slide:
        grid = survey(slide, density_from=lambda overview: overview.blank_mask().astype(np.float32)).grid
    assert grid.tissue.any() and np.array_equal(grid.density > 0, grid.tissue > 0)
