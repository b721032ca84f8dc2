import io
import json
from collections import Counter, defaultdict

import cv2
import matplotlib
import numpy as np
import pptx
import pytest
from matplotlib.figure import Figure
from PIL import Image

from slideseek.configs.errors import InputError
from slideseek.data_catalog.synthetic import GLANDULAR, NORMAL, SOLID, draw_tissue
from slideseek.flows import curate, train
from slideseek.flows.services import services
from slideseek.tasks.curation import records as curation_records
from slideseek.tasks.curation.audit import read_audit
from slideseek.tasks.curation.duplicates import earliest_matches
from slideseek.tasks.curation.image_facts import examine
from slideseek.tasks.dataset import FORMATS, read_records
from slideseek.tasks.files import write_csv
from tests.support.commands import read_csv
from tests.support.scripted_server import ScriptedServer
from tests.support.tiny_models import make_parts

NO_FILTER = {"image_filter": {"encoder": None}}


def tissue(seed, kind=SOLID, side=340):
    return Image.fromarray(draw_tissue(kind, side, np.random.default_rng(seed)))


def photo(seed):
    return Image.fromarray(cv2.resize(np.random.default_rng(seed).integers(0, 256, (6, 6, 3), np.uint8), (340, 340)))


def llm(seen):
    if "Sort captions" in seen.text:
        return "brief" if seen.text.rstrip().endswith('"A slide."\nAnswer:') else "good"
    answer = "It is a melanoma." if "Tubular" in seen.text else "It shows carcinoma."
    return f"Q: What is it?\nA: {answer}\n" * (1 if "one question" in seen.text else 3)


@pytest.fixture(scope="module", autouse=True)
def running_services():
    with services(with_ray=True):
        yield


@pytest.fixture(scope="module")
def material(tmp_path_factory, synthetic):
    root = tmp_path_factory.mktemp("material")
    for name in (
        "captions",
        "photos",
        "cases/S24-99887",
        "teaching",
        "benchmark",
        "patches/normal_lung",
        "patches/lung_carcinoma",
    ):
        (root / name).mkdir(parents=True)
    for number in range(24):
        tissue(100 + number, NORMAL, 64).save(root / f"patches/normal_lung/{number}.png")
        tissue(200 + number, SOLID, 64).save(root / f"patches/lung_carcinoma/{number}.png")
    for number in range(16):
        photo(number).save(root / f"photos/{number}.jpg")
    exif = Image.Exif()
    exif[0x010E] = "CANARY"
    tissue(0).save(root / "captions/CANARY.jpg", exif=exif)
    images = {
        "turned": tissue(0).rotate(90).resize((400, 400)),
        "small": tissue(1, side=200),
        "brief": tissue(2),
        "leaked": tissue(3),
        "adenoma": tissue(4, GLANDULAR),
    }
    for name, image in images.items():
        image.save(root / f"captions/{name}.jpg")
    tissue(3).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(root / "benchmark/test.png")
    (root / "captions/broken.jpg").write_text("not an image")
    (root / "captions/captions.csv").write_text(
        "Image;Caption;Patient name\nCANARY.jpg;Solid carcinoma <image> in Canary, MRN 1234567;Al Canary\n"
        "turned.jpg;Again\n"
        "small.jpg;Small\nbrief.jpg;A slide.\nleaked.jpg;Leaked\nbroken.jpg;Broken\nadenoma.jpg;Tubular adenoma\n"
    )
    for number in (5, 6):
        tissue(number).save(root / f"cases/S24-99887/{number}.png")
    (root / "cases/S24-99887/report.txt").write_text("Patient: Al Canary. Diagnosis: carcinoma.")
    (root / "questions.jsonl").write_text(
        '{"question": "What is a granuloma?", "answer": "A cluster of macrophages."}\n' * 2
    )

    figure = Figure((8, 5))
    for place, name in enumerate(("Left", "Right")):
        figure.figimage(np.asarray(tissue(7 + place)), 30 + 400 * place, 130)
        figure.text(0.04 + 0.5 * place, 0.2, f"Figure {place + 1}. {name} carcinoma.")
    with matplotlib.rc_context({"image.composite_image": False}):
        figure.savefig(root / "teaching/notes.pdf")
    deck, picture = pptx.Presentation(), io.BytesIO()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text, slide.notes_slide.notes_text_frame.text = "Solid carcinoma", "Note the sheets"
    tissue(9).save(picture, "PNG")
    slide.shapes.add_picture(picture, 0, 0)
    deck.save(root / "teaching/talk.pptx")
    (root / "slides.yaml").write_text(f"path: {synthetic}\nfields_per_slide: 2\nlicence: drawn\nname: slides")
    return root


@pytest.fixture(scope="module")
def curated(material):
    sources = [
        material / name
        for name in ("patches", "captions", "photos", "cases", "teaching", "questions.jsonl", "slides.yaml")
    ]
    with ScriptedServer() as server:
        server.always["text"] = llm
        settings = {"model": server.model, "exclude": [material / "benchmark"], "validation_share": 0.2, **NO_FILTER}
        settings["questions"] = dict.fromkeys(
            ("multiple_choice", "describe", "feature", "differential", "conversation"), 1
        )
        manifest = curate(sources, material / "out", **settings)
        calls = len(server.seen)
        assert curate(sources, material / "out", **settings) == manifest
        assert curate(sources, material / "out", **settings, audit_size=21)["version"] == manifest["version"]
        assert len(server.seen) == calls
        yield material / "out", manifest, list(read_records(material / "out")), server


def test_every_rejection_has_a_stage_and_a_reason(curated):
    out, manifest, *_ = curated
    found = {(row["text"], row["stage"]): row["reason"] for row in read_csv(out / "rejected.csv")}
    assert "under 336" in found["Small", "readable"] and "unreadable" in found["Broken", "readable"]
    assert "near duplicate" in found["Again", "duplicates"] and "benchmark" in found["Leaked", "duplicates"]
    assert "too brief" in found["A slide.", "text filter"]
    assert "adds a diagnosis" in found["Q: What is it?\nA: It is a melanoma.", "synthesis"]
    assert [counts["captions"] for counts in manifest["funnel"]["remaining"].values()] == [7, 5, 3, 3, 2, 2]
    assert "not run: no encoder" in (out / "card.html").read_text()


def test_all_six_formats_with_their_provenance(curated):
    records = curated[2]
    assert {record["format"] for record in records} == set(FORMATS)
    assert all(record["source"] and record["licence"] and record["prompt"] and record["model"] for record in records)
    assert all("".join(record["turns"]).count("<image>") == len(record["images"]) for record in records)
    assert {r["turns"][1] for r in records if r["format"] == "guardrail"} == {
        "Sorry I can only assist you with queries related to pathology."
    }
    assert {len(record["images"]) for record in records if record["source"] == "cases"} == {2}
    assert {r["turns"][1] for r in records if (r["source"], r["prompt"]) == ("teaching", "verbatim")} == {
        "Left carcinoma.",
        "Right carcinoma.",
        "Solid carcinoma. Note the sheets.",
    }
    assert {r["prompt"] for r in records if r["source"] == "slides"} >= {
        "screening/describe",
        "screening/feature",
        "screening/differential",
    }


def test_the_right_letter_is_evenly_spread(curated):
    letters = defaultdict(Counter)
    for question, answer in (record["turns"] for record in curated[2] if record["format"] == "multiple_choice"):
        letters[question.count(". ")][answer] += 1
    assert all(max(counts.values()) - min(counts.values()) <= 1 for counts in letters.values())


def test_no_identifier_reaches_a_model_or_the_data_set(curated):
    out, _, records, server = curated
    everything = json.dumps([records, [seen.text for seen in server.seen]]).lower().encode()
    everything += b"".join(
        path.read_bytes().lower() for path in [*out.glob("images/*/*"), out / "llava.json", out / "audit.html"]
    )
    assert not [secret for secret in (b"canary", b"mrn 1234567", b"s24-99887") if secret in everything]


def test_no_group_or_image_straddles_splits(curated):
    splits = defaultdict(set)
    for record in curated[2]:
        for name in {record["group"], *record["images"]} - {"images/blank-glass.jpg"}:
            splits[name].add(record["split"])
    assert {frozenset(found) for found in splits.values()} == {frozenset(["train"]), frozenset(["validation"])}


def test_train_accepts_the_data_set_and_its_export(curated, tmp_path):
    settings = {"model": make_parts(tmp_path), "dry_run": True}
    summaries = [train(source, tmp_path / "out", **settings).data for source in (curated[0], curated[0] / "llava.json")]
    assert summaries[0] == summaries[1]
    assert summaries[0].counts["train"] + summaries[0].counts["validation"] == len(curated[2])


def test_audit_verdicts_are_read_back(curated, tmp_path):
    rows = read_csv(next(curated[0].glob("audit-*.csv")))
    verdicts = iter(["Pass", "FAIL", "y", ""])
    write_csv(tmp_path / "a.csv", list(rows[0]), [row | {"verdict": next(verdicts, "")} for row in rows])
    first = read_audit(tmp_path / "a.csv")[0]
    assert (first.source, first.passed, first.judged, first.blank) == ("patches", 2, 3, 17)


def test_the_number_of_workers_changes_nothing(material, tmp_path, monkeypatch):
    monkeypatch.setattr(curation_records, "PARTITION_ROWS", 10)
    versions = [
        curate(material / "patches", tmp_path / f"{w}-{s}", workers=w, seed=s, **NO_FILTER)["version"]
        for w, s in ((1, 0), (2, 0), (1, 1))
    ]
    assert versions[0] == versions[1] != versions[2]


def test_an_emptied_source_names_the_stage_and_a_bare_folder_is_not_guessed(material, tmp_path):
    with pytest.raises(InputError, match="'readable' left nothing of captions"):
        curate(material / "captions", tmp_path, min_side=999)
    with pytest.raises(InputError, match="write photos="):
        curate(material / "benchmark", tmp_path)


@pytest.mark.slow
def test_the_image_filter_reports_its_precision_and_rejects_a_photograph(material, tmp_path):
    for name, image in (("tissue", tissue(50)), ("lunch", photo(50))):
        image.save(tmp_path / f"{name}.png")
    (tmp_path / "mixed.csv").write_text("image,caption\ntissue.png,Carcinoma\nlunch.png,Lunch\n")
    manifest = curate(
        [material / "patches", material / "photos", tmp_path / "mixed.csv"], tmp_path / "out", image_filter={"steps": 8}
    )
    assert "precision 100.0% and recall 100.0%" in manifest["funnel"]["notes"]["image filter"]
    assert [(row["text"], row["stage"]) for row in read_csv(tmp_path / "out/rejected.csv")] == [
        ("Lunch", "image filter")
    ]


def test_every_flip_and_turn_of_a_real_patch_is_found_and_other_patches_are_not(shared, tmp_path):
    groups = {row["group"]: row["file"] for row in read_csv(shared / "data/patches/labels.csv")}
    paths = [shared / "data/patches" / name for name in list(groups.values())[:300]]
    for turn in Image.Transpose:
        paths.append(tmp_path / f"{turn}.jpg")
        Image.open(paths[turn]).transpose(turn).resize((180, 180)).save(paths[-1], quality=60)
    assert earliest_matches([examine(str(path)) for path in paths]).tolist() == [*range(300), *range(7)]
