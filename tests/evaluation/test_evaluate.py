import json
import random
import shutil

import pytest
from PIL import Image

from slideseek.configs.errors import InputError
from slideseek.data_catalog.benchmark_entries import benchmark_catalog
from slideseek.flows import evaluate, score, screen
from slideseek.flows.evaluation import _with_width
from slideseek.flows.launch import FailedItemsError
from slideseek.flows.services import services
from slideseek.tasks.evaluation.benchmarks import load_benchmark
from slideseek.tasks.evaluation.metrics import Metric
from slideseek.tasks.files import write_csv
from tests.support.commands import read_csv, slideseek
from tests.support.scripted_server import Raw, diagnosis, differential_reply


@pytest.fixture(scope="module")
def running_services():
    with services(with_ray=True):
        yield


def image(path, shade=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (600, 600), (shade, 0, 0)).save(path)


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def pooled(out, metric="accuracy"):
    return {
        row["model"]: row for row in read_csv(out / "metrics.csv") if (row["subset"], row["metric"]) == ("all", metric)
    }


def test_score_counts_unparsed_as_wrong_and_pairs_by_id(tmp_path):
    items = [
        {"id": n, "options": {"A": "x", "B": "y"}, "answer": "AB"[n % 2], "subset": f"s{n % 3}"} for n in range(150)
    ]
    good = [item | {"response": item["answer"] if item["id"] < 120 else "BA"[item["id"] % 2]} for item in items]
    files = {
        "good": good,
        "shuffled": random.Random(0).sample(good, 150),
        "part": good[:100],
        "=declines": [i | {"response": "I cannot say."} for i in items],
    }
    slideseek(
        "score",
        *(write_lines(tmp_path / f"{name}.jsonl", rows) for name, rows in files.items()),
        "--out",
        tmp_path / "out",
    )
    rows = pooled(tmp_path / "out")
    assert [rows["'=declines"][name] for name in ("value", "n", "unparsed")] == ["0.0", "150", "150"]
    assert rows["good"] | {"model": ""} == rows["shuffled"] | {"model": ""} and rows["good"]["value"] == "0.8"
    tests = {
        r["model_b"]: r
        for r in read_csv(tmp_path / "out/comparisons.csv")
        if (r["model_a"], r["subset"], r["metric"]) == ("good", "all", "accuracy")
    }
    assert [
        (float(tests[n]["difference"]), float(tests[n]["p_value"]), tests[n]["n"])
        for n in ("shuffled", "part", "'=declines")
    ] == [(0, 1, "150"), (0, 1, "100"), (0.8, 1 / 1001, "150")]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"answer": "Z"}, "line 2: the answer"),
        ({"id": "1"}, "the id 1 2 times"),
        ({"format_version": 9}, "format_version"),
    ],
)
def test_bad_predictions_are_refused(tmp_path, change, cause):
    row = {"id": "1", "options": {"A": "x"}, "answer": "A", "response": "A"}
    with pytest.raises(InputError, match=cause):
        score(write_lines(tmp_path / "m.jsonl", [row, row | {"id": "2"} | change]), tmp_path / "out")


@pytest.mark.parametrize("name", list(benchmark_catalog()))
def test_missing_data_says_where_to_get_it(name, tmp_path):
    with pytest.raises(InputError) as error:
        load_benchmark(name, tmp_path, None, 0)
    assert benchmark_catalog()[name].where in str(error.value)


def test_publishers_layouts(tmp_path):
    image(tmp_path / "BRACS_RoI/latest_version/test/2_UDH/BRACS_264_UDH_18.png")
    odd = "270-B5-TAHG.ndpi_ROI__mpp0.44_(1582,0,15855,15855).png"
    image(tmp_path / "unitopatho/800/TA.HG" / odd)
    (tmp_path / "unitopatho/800/test.csv").write_text(f'image_id,top_label_name,wsi\n"{odd}",TA.HG,270\n')
    (tmp_path / "a.svs").touch()
    (tmp_path / "MultiPathQA.csv").write_text(
        "benchmark_name,benchmark_id,image_path,answer,options,prompt\n"
        "tcga_slidebench,1,a.svs,3,\"['3', '2', '1']\",Which grade?\ngtex,1,a.svs,Liver,\"['Lung', "
        "'Liver']\",{options} {{x}}\npanda,1,a.svs,0,,Grade?\n"
    )
    found = [
        item
        for name in ("bracs", "unitopatho", "multipathqa")
        for item in load_benchmark(name, tmp_path, None, 0).items
    ]
    assert [(item.options[item.answer], item.group) for item in found] == [
        ("Usual ductal hyperplasia", "BRACS_264"),
        ("Tubular adenoma, high-grade dysplasia", "270"),
        *((text, "a.svs") for text in ("1", "Liver", "ISUP grade 0")),
    ]
    assert (
        found[0].question.endswith("letter from the given choices directly.")
        and found[3].question == "1. Lung\n2. Liver {x}"
    )


def test_the_real_hicervix_table_has_the_expected_count(shared, tmp_path):
    shutil.copy(shared / "data/benchmarks/hicervix/test.csv", tmp_path)
    (tmp_path / "test").mkdir()
    for row in read_csv(tmp_path / "test.csv"):
        (tmp_path / "test" / row["image_name"]).touch()
    assert len(load_benchmark("hicervix", tmp_path, None, 0).items) == benchmark_catalog()["hicervix"].expected["all"]


def test_a_partial_pathmmu_is_marked_and_failed_calls_are_retried(running_services, server, tmp_path):
    def asked(number):
        return {
            "No": number,
            "img": f"{number}.jpg",
            "question": f"Q{number}?",
            "options": ["A) x (big)", "B) y"],
            "answer": "A) x (big)",
        }

    splits = {"val": [asked(0)], "test_tiny": [asked(1), asked(2)], "test": [asked(3), asked(4)]}
    (tmp_path / "data.json").write_text(json.dumps({"PubMed": splits}))
    for number in range(4):
        image(tmp_path / f"images/{number}.jpg", 50 * number)
    server.always["text"] = lambda seen: Raw(status=400) if "Q3" in seen.text else "A" if seen.images else "B"

    def run():
        return evaluate(
            "pathmmu", tmp_path / "out", tmp_path, model=server.model, controls=["no-image"], pathmmu_rules=True
        )

    with pytest.raises(FailedItemsError, match="2 call"):
        run()
    assert [pooled(tmp_path / "out")["scripted"][name] for name in ("value", "n", "failed", "unparsed")] == [
        "0.75",
        "4",
        "1",
        "0",
    ]
    server.always["text"], calls = "A", len(server.seen)
    counts = {m.subset: (m.n, m.expected) for m in run().metrics}
    assert len(server.seen) == calls + 2
    assert (counts["PubMed/test"], counts["test-tiny"]) == ((3, 3068), (2, 1150))
    tables = (tmp_path / "out/tables.md").read_text()
    assert "1.000 (1.000, 1.000) on 3 of 9,618" in tables and "| PathChat+ | published | 0.692 (0.657, 0.725)" in tables
    again = score(tmp_path / "out/predictions", tmp_path / "rescored", pathmmu_rules=True)
    assert sorted(map(str, again.metrics)) == sorted(map(str, run().metrics))
    (tmp_path / "mine.csv").write_text("question,A,B,answer\nWhich?,x,y,A\n")
    evaluate(tmp_path / "mine.csv", tmp_path / "out", model=server.model)
    assert {m.benchmark for m in score(tmp_path / "out/predictions", tmp_path / "rescored").metrics} == {
        "pathmmu",
        "mine",
    }


def test_a_cohort_is_a_benchmark_with_controls_and_reports_quote_it(running_services, server, synthetic, tmp_path):
    def named(seen):
        reply = differential_reply(seen)
        return diagnosis(seen, "Synthetic solid carcinoma") if reply.get("category") == "malignant" else reply

    server.always["DifferentialReply"] = named
    settings = {
        "controls": ["thumbnail", "random"],
        "budgets": [6],
        "supervisors": ["builtin", server.model],
        "screening": {"max_fields": 14},
    }
    scores = evaluate(synthetic, tmp_path / "out", model=server.model, **settings)
    conditions = [
        "SlideSeek",
        "SlideSeek with supervisor scripted",
        "SlideSeek at 6 fields",
        "random fields",
        "annotated fields",
        "thumbnail",
    ]
    assert list(pooled(tmp_path / "out", "top1")) == [f"scripted, {condition}" for condition in conditions]
    assert (scores.walks[0]["cited_on_lesion"], scores.walks[0]["annotated"]) == (2, 2)
    assert '2 of 2 <span class="quiet">(34 to 100%)' in (tmp_path / "out/index.html").read_text()
    assert not any("glandular" in seen.text or "synthetic-" in seen.text for seen in server.seen)
    assert {path.name for path in (tmp_path / "out/plots").iterdir()} == {"scores.png", "fields.png", "budget.png"}
    screen(synthetic, tmp_path / "screened", model=server.model, max_fields=2)
    assert "Its latest evaluation" in (tmp_path / "screened/slides/synthetic-1/report.html").read_text()


@pytest.mark.parametrize(("score", "quoted"), [(1.0, (0.862, 1.0)), (0.0, (0.0, 0.138))])
def test_reports_never_quote_an_interval_of_no_width(score, quoted):
    metric = _with_width(Metric("model", "needles", "all", "top1", score, score, score, 24, 0, 0, None, ""))
    assert (metric.ci_low, metric.ci_high) == pytest.approx(quoted, abs=1e-3)


def test_diagnoses_are_graded_by_a_blinded_sheet_or_a_judge(running_services, server, tmp_path):
    rows = [{"id": n, "kind": "differential", "answer": "Xoma", "response": f"1. Name {n}\n2. Other"} for n in range(4)]
    file, out = write_lines(tmp_path / "secret.jsonl", rows), tmp_path / "out"
    assert score(file, out).metrics[0].grader == "vocabulary"
    sheet = next(out.glob("grading-*.csv"))
    assert "secret" not in sheet.read_text()
    with pytest.raises(InputError, match="no grade for 5"):
        score(file, out, grades=sheet)
    filled = [row | {"correct": "yes" if row["diagnosis"] in ("Name 0", "Other") else "no"} for row in read_csv(sheet)]
    write_csv(sheet, list(filled[0]), filled)
    assert [(m.value, "grading sheet" in m.grader) for m in score(file, out, grades=sheet).metrics] == [
        (0.25, True),
        (1, True),
    ]
    server.always["text"] = lambda seen: Raw(status=400) if "Name 1" in seen.text else "A"
    first = score(file, out, judge=server.model).metrics[0]
    server.always["text"] = "A"
    assert (first.value, first.failed, first.grader) == (0.75, 1, "LLM judge (scripted)")
    assert (score(file, out, judge=server.model).metrics[0].value, len(server.seen)) == (1, 6)
