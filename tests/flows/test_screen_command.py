"""One real run of the command, with LLM agents and some bad slides, looked at from every side."""

import json
import uuid
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from slideseek.flows.tracking import store
from tests.support.commands import Command, cohort_rows, slideseek, wait_until
from tests.support.scripted_server import ScriptedServer, diagnosis, differential_reply
from tests.support.slides import glass, tissue_slide, write_tiff

HOSTILE = "=cmd|<script>alert(1)</script>[/red] carcinoma"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("command")
    magenta = np.full((200, 300, 3), (255, 0, 255), np.uint8)
    pictures = [("Aperio\nlabel 300x200", magenta), ("Aperio\nmacro 300x200", magenta)]
    tissue_slide(
        folder / "CANARY-name.svs", side=3600, description="Aperio|MPP = 0.5|User = CANARY-header", extra_pages=pictures
    )
    write_tiff(folder / "glass.tiff", glass(900, 900))
    (folder / "empty.svs").touch()
    (folder / "text.svs").write_text("not a slide")
    (folder / "cohort.csv").write_text(
        "slide,id,site,sex,diagnosis\nCANARY-name.svs,../CANARY-id,lung,female,CANARY-truth\n"
        "glass.tiff\nempty.svs\ntext.svs\nmissing.svs\n"
    )
    with ScriptedServer(delay=0.15) as server:
        server.always["DifferentialReply"] = lambda s: (
            diagnosis(s, HOSTILE) if differential_reply(s)["diagnosable"] else {"diagnosable": False}
        )
        agents = [word for role in ("model", "supervisor", "explorer") for word in (f"--{role}", server.model)]
        arguments = ["screen", folder / "cohort.csv", "--out", folder / "out", *agents, "--max-fields", 17]
        command = Command(*arguments)
        wait_until(lambda: len(server.seen) > 10 or command.process.poll() is not None)
        started = {process.pid for process in command.processes()}
        listening = [c.laddr.ip for c in psutil.net_connections() if c.status == "LISTEN" and c.pid in started]
        environments = [process.environ() for process in command.processes()[1:4]]
        output = command.finish(status=1)
        slide = next((folder / "out/slides").glob("*CANARY*"))
        yield SimpleNamespace(**locals(), out=folder / "out", result=json.loads((slide / "result.json").read_text()))


def test_every_input_gets_a_truthful_row(run):
    rows = cohort_rows(run.out)
    assert [row["status"] for row in rows.values()] == ["ok", "no_tissue", "failed", "failed", "failed"]
    assert [rows[name]["reason"] for name in ("empty", "missing")] == ["the file is empty", "the file does not exist"]
    assert "Traceback" not in run.output
    assert "3 failed, 1 ok, 1 no_tissue" in run.output


def test_explorers_of_one_slide_overlap_in_different_workers(run):
    tasks = [e for e in map(json.loads, (run.slide / "trace.jsonl").read_text().splitlines()) if e["event"] == "task"]
    assert any(
        a["process"] != b["process"] and max(a["started"], b["started"]) < min(a["ended"], b["ended"])
        for a, b in combinations(tasks, 2)
    )
    assert run.command.process.pid not in {task["process"] for task in tasks}


def test_no_name_header_label_or_truth_reaches_a_model(run):
    assert not any("CANARY" in json.dumps([seen.text, seen.headers]) for seen in run.server.seen)
    assert '"female"' in run.server.of("SupervisorReply")[0].text
    images = [image.astype(int) for seen in run.server.seen for image in seen.images]
    assert not any((image[..., [0, 2]].min(axis=2) - image[..., 1] > 180).any() for image in images)


def test_services_keep_to_loopback_with_telemetry_off(run):
    assert len(run.listening) >= 3
    assert {address.removeprefix("::ffff:") for address in run.listening} <= {"127.0.0.1", "::1"}
    for environment in run.environments:
        assert (environment["PREFECT_SERVER_ANALYTICS_ENABLED"], environment["RAY_USAGE_STATS_ENABLED"]) == (
            "false",
            "0",
        )


def test_text_stays_text_and_an_id_stays_inside_the_folder(run):
    assert run.slide.parent == run.out / "slides"
    assert cohort_rows(run.out)["../CANARY-id"]["primary_diagnosis"] == f"'{HOSTILE}"
    for page in (run.slide / "report.html", run.out / "index.html"):
        assert "&lt;script&gt;alert" in page.read_text()
        assert "<script>alert" not in page.read_text()


def test_result_files_follow_their_formats(run):
    result = run.result
    assert {"format_version", "status", "reason", "mpp", "regions", "fields", "diagnosis", "evidence", "usage"} <= set(
        result
    )
    assert all((run.slide / f"fields/{name}.jpg").exists() for name in result["diagnosis"]["cited"])
    assert result["usage"]["calls"] == len(run.server.seen)
    features = json.loads((run.slide / "annotations.geojson").read_text())["features"]
    assert len({uuid.UUID(feature["id"]) for feature in features}) == len(result["regions"]) + len(result["fields"])
    for properties in (feature["properties"] for feature in features):
        assert set(properties) <= {"objectType", "name", "classification", "isLocked", "metadata"}
        assert len(properties["classification"]["color"]) == 3
        assert all(isinstance(value, str) for value in properties["metadata"].values())


def test_mlflow_has_settings_prompts_usage_and_results(run):
    client, experiment = store()
    (record,) = client.search_runs([experiment], f"params.model = '{run.server.model}'", order_by=["start_time"])[:1]
    assert record.info.status == "FAILED"
    assert (
        max(m.value for m in client.get_metric_history(record.info.run_id, "prompt_tokens"))
        == run.result["usage"]["prompt_tokens"]
    )
    assert {a.path for a in client.list_artifacts(record.info.run_id)} == {
        "settings.json",
        "prompts",
        "slides",
        "cohort.csv",
    }
    assert len(client.list_artifacts(record.info.run_id, "slides")) == 5


def test_the_same_command_again_redoes_nothing(run):
    calls, table = len(run.server.seen), (run.out / "cohort.csv").read_text()
    assert "0 screened in this run" in slideseek(*run.arguments, status=1)
    assert (len(run.server.seen), (run.out / "cohort.csv").read_text()) == (calls, table)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--model", "m@https://example.invalid/v1"], "--allow-remote"),
        (["--max-fields", "0"], "max_fields"),
        (["--supervisor", "m@http://127.0.0.1:1/v1"], "need --model"),
        (["--config", "absent.yaml"], "cannot read absent.yaml"),
        (["absent.svs"], "does not exist"),
    ],
)
def test_bad_usage_exits_with_2_and_the_cause(synthetic, tmp_path, arguments, cause):
    assert cause in slideseek("screen", synthetic, *arguments, "--out", tmp_path / "out", status=2)
    assert not (tmp_path / "out").exists()


def test_inspect_and_convert(tmp_path):
    slide = tissue_slide(tmp_path / "a.tiff", mpp=None)
    assert "scale unknown" in slideseek("inspect", slide, cwd=tmp_path)
    assert (tmp_path / "a.overlay.png").stat().st_size > 10_000
    slideseek("convert", slide, "--mpp", 0.5, cwd=tmp_path)
    assert "20x, 0.5 µm/px" in slideseek("inspect", "a.ome.zarr", cwd=tmp_path)
