import shutil

import numpy as np
import pytest
import zarr
from ome_zarr_models.v05.image import Image as OmeImage
from PIL import Image

from slideseek.configs.errors import InputError
from slideseek.tasks.slides import UnreadableRegionError, find_slides, fingerprint, open_slide
from slideseek.tasks.slides.convert import convert
from tests.support.slides import damage_tile, position_image, write_tiff

PIXELS = position_image(4501, 2303)


@pytest.mark.parametrize("mpp", [0.5, None])
def test_convert_writes_a_valid_lossless_pyramid(tmp_path, mpp):
    store = tmp_path / "a.ome.zarr"
    with open_slide(write_tiff(tmp_path / "a.tiff", PIXELS, mpp)) as slide:
        convert(slide, store)
        with pytest.raises(InputError, match="already exists"):
            convert(slide, store)
    group = zarr.open_group(store, mode="r")
    assert len(OmeImage.from_zarr(group).ome_attributes.multiscales[0].datasets) == 5
    assert np.array_equal(group["0"][:].transpose(1, 2, 0), PIXELS)
    assert (
        np.abs(group["4"][:].transpose(1, 2, 0).astype(int) - np.asarray(Image.fromarray(PIXELS).reduce(16))).max() < 4
    )
    with open_slide(store) as again:
        assert again.mpp == mpp
        assert np.array_equal(again.read_field(3000, 1000, 700, 600).pixels, PIXELS[1000:1600, 3000:3700])
    (store / "0/c/0/2/6").unlink()
    with open_slide(store) as again, pytest.raises(UnreadableRegionError, match="missing"):
        again.read_field(3000, 1000, 700, 600)


def test_a_damaged_slide_leaves_no_store(tmp_path):
    path = write_tiff(tmp_path / "a.tiff", PIXELS)
    damage_tile(path, 4000, 2000)
    with open_slide(path) as slide, pytest.raises(UnreadableRegionError):
        convert(slide, tmp_path / "out/a.ome.zarr")
    assert not list((tmp_path / "out").iterdir())


def test_ome_zarr_0_4_with_five_axes(tmp_path):
    axes = [{"name": name} for name in "tcz"] + [{"name": name, "unit": "nanometer"} for name in "yx"]
    datasets = [{"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 1, 250, 250]}]}]
    group = zarr.create_group(
        tmp_path / "a.zarr", zarr_format=2, attributes={"multiscales": [{"axes": axes, "datasets": datasets}]}
    )
    group.create_array("0", data=PIXELS[:600, :700].transpose(2, 0, 1)[None, :, None], chunks=(1, 1, 1, 256, 256))
    with open_slide(tmp_path / "a.zarr") as slide:
        assert slide.mpp == 0.25
        assert np.array_equal(slide.read_field(300, 200, 300, 300).pixels, PIXELS[200:500, 300:600])


def test_a_slide_of_several_files_counts_once_and_changes_with_any(tmp_path):
    names = [
        "a.mrxs",
        "a/Data0000.dat",
        "a/preview.jpg",
        "b.vms",
        "b_0.jpg",
        "b_macro.jpg",
        "deep/C.SVS",
        "d.zarr/zarr.json",
    ]
    for name in [*names, "._a.svs", "notes.txt", "out/.slideseek/lock", "out/slides/a/fields/F1.1.jpg"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("x")
    (tmp_path / "b.vms").write_text("[Virtual Microscope Specimen]\nImageFile=b_0.jpg\nMacroImage=b_macro.jpg\n")
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    assert [str(path.relative_to(tmp_path)) for path in find_slides(tmp_path)] == [
        "a.mrxs",
        "b.vms",
        "d.zarr",
        "deep/C.SVS",
    ]
    before = fingerprint(tmp_path / "a.mrxs")
    (tmp_path / "a/Data0000.dat").write_text("longer")
    assert fingerprint(tmp_path / "a.mrxs") != before


def test_a_dicom_series_counts_once(shared, tmp_path):
    for name in ("1.dcm", "2.dcm"):
        shutil.copy(next((shared / "data/slides/dicom_camelyon_jpeg").iterdir()), tmp_path / name)
    (tmp_path / "3.dcm").write_text("damaged")
    assert [path.name for path in find_slides(tmp_path)] == ["1.dcm", "3.dcm"]
