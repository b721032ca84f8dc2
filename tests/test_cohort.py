from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slideseek.configs.errors import InputError
from slideseek.configs.screening import ScreenSettings
from slideseek.tasks.cohort import read_cohort, safe_name

CLEAN = 'slide,id,site,mpp\nscans/a.svs,007,"côlon, left",0.25\nscans/b.svs,010,lung,\n'


def read(tmp_path, content, name="cohort.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_cohort([tmp_path / name])


def values(entries, tmp_path):
    return [(e.id, str(Path(e.slide).relative_to(tmp_path)), e.context.site, e.mpp) for e in entries]


EXPECTED = [("007", "scans/a.svs", "côlon, left", 0.25), ("010", "scans/b.svs", "lung", None)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n").replace("/", "\\"),
        CLEAN.replace("slide,id,site,mpp", " WSI , ID,Site,MPP"),
        "Cohort of 3 January, batch 2\n\n" + CLEAN.replace("\nscans/b", "\n,,,\n\nscans/b"),
        "sep=;\nslide;id;site;mpp\nscans/a.svs;007;côlon, left;0,25\nscans/b.svs;010;lung;n/a\n",
        "slide\tid\tsite\tmpp\nscans/a.svs\t007\tcôlon, left\t0.25\nscans/b.svs\t010\tlung\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    assert values(read(tmp_path, content), tmp_path) == EXPECTED


def test_a_workbook_with_a_cover_sheet_and_formatted_ids(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in (
        ["Title"],
        [],
        ["Slide", "ID", "Site", "mpp"],
        ["scans/a.svs", 7, "côlon, left", 0.25],
        ["scans/b.svs", "010", "lung"],
    ):
        sheet.append(row)
    sheet["B4"].number_format = "000"
    book.save(tmp_path / "cohort.xlsx")
    assert values(read_cohort([tmp_path / "cohort.xlsx"]), tmp_path) == EXPECTED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("file,site\na.svs,lung\n", "no header row with the column slide"),
        ("slide,mpp\na.svs,0,25\n", "row 2: it has more cells"),
        ("slide,mpp\na.svs,fine\n", "row 2: mpp must be a number"),
        ("slide,mpp\na.svs,0.5\nb.svs,-1\n", "row 3: mpp must be between"),
        ("slide,site\n,lung\n", "row 2: the slide cell is empty"),
        ("slide,site,Site\na.svs,lung,colon\n", "two columns for site"),
        ("slide,id\na.svs,x\nb.svs,X\n", "used twice"),
        ('slide,site\na.svs,"lung\nb.svs,colon\n', "not a readable table"),
        ("slide\n", "no slides"),
    ],
)
def test_a_bad_table_names_the_row_and_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


def test_default_ids_keep_their_dots_and_never_collide(tmp_path):
    ids = [entry.id for entry in read(tmp_path, "slide\ncase.1.svs\ncase.2.ome.tif\nx/a.svs\ny/A.svs\n")]
    assert ids[:2] == ["case.1", "case.2"]
    assert len({name.lower() for name in ids}) == 4


@given(st.text(), st.text())
def test_an_id_never_becomes_a_path(first, second):
    name = safe_name(first)
    assert Path(name).name == name and not name.startswith(".") and "\\" not in name and len(name.encode()) < 220
    assert (name == safe_name(second)) == (first == second)


def test_options_override_the_config_file(tmp_path):
    (tmp_path / "c.yaml").write_text("Max-Fields: 9\nmax_rounds: 3\nlimits: {concurrency: 2}", "utf-16")
    settings = ScreenSettings.load(tmp_path / "c.yaml", max_rounds=5, model=None, limits={"spend": 1})
    assert (settings.max_fields, settings.max_rounds, settings.limits.concurrency, settings.limits.spend) == (
        9,
        5,
        2,
        1,
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [("max_feilds: 9", "max_feilds: no such setting"), ("icc: yes\nicc: no", "set twice"), ("- 1", "must hold")],
)
def test_a_bad_config_file_is_refused(tmp_path, text, cause):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        ScreenSettings.load(tmp_path / "c.yaml")
