"""The flow from Python: resuming, plans, continued reviews and endpoint faults."""

import json
import os
import signal
import time

import psutil
import pytest
from prefect import Flow
from prefect.client.orchestration import get_client
from prefect.client.schemas.sorting import FlowRunSort

from slideseek.configs.errors import InputError
from slideseek.flows import screen
from slideseek.flows.launch import FailedItemsError
from slideseek.tasks.prompting import Prompts
from slideseek.tasks.reports.folder import locked_output
from tests.support.commands import cohort_rows
from tests.support.scripted_server import Raw, field_reply
from tests.support.slides import normal_slide, tissue_slide

pytestmark = pytest.mark.usefixtures("running_services")


@pytest.fixture
def slides(tmp_path):
    (tmp_path / "in").mkdir()
    tissue_slide(tmp_path / "in/a.tiff")
    normal_slide(tmp_path / "in/b.tiff")
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def result(out, name):
    return json.loads((out / "slides" / name / "result.json").read_text())


def last_flow_state():
    with get_client(sync_client=True) as client:
        return client.read_flow_runs(sort=FlowRunSort.START_TIME_DESC, limit=1)[0].state_name


def test_only_what_changed_is_screened_again_and_nothing_finished_is_lost(slides, out, server, monkeypatch):
    def run(**changes):
        return screen(slides, out, **{"model": server.model, "max_fields": 5} | changes).screened

    assert isinstance(screen, Flow)
    assert (run(), run()) == (2, 0)
    tissue_slide(slides / "b.tiff", seed=1)
    assert (run(), result(out, "b")["diagnosis"]["primary"]) == (1, "Carcinoma")
    assert "Normal tissue" in next(out.glob("superseded/b/*/result.json")).read_text()
    assert (run(model=f"other@{server.url}"), run()) == (2, 0)
    (out / "slides/a/result.json").write_text("{")
    assert run() == 1
    monkeypatch.setattr(Prompts, "sources", property(lambda _: {"edited": "prompt"}))
    assert run() == 2


def test_a_new_failure_fails_the_flow_and_an_old_one_does_not(slides, out):
    (slides / "c.svs").write_text("not a slide")
    with pytest.raises(FailedItemsError, match="1 slide"):
        screen(slides, out, max_fields=2)
    assert last_flow_state() == "Failed"
    again = screen(slides, out, max_fields=2)
    assert (again.screened, again.statuses["failed"], last_flow_state()) == (0, 1, "Completed")


def test_an_outage_is_retried_by_the_next_run_without_paying_twice(slides, out, server):
    models = {"flaky": {"name": "scripted", "base_url": server.url, "retries": 0}}
    mended = server.always["DifferentialReply"]
    server.always["DifferentialReply"] = Raw(status=503)
    with pytest.raises(FailedItemsError):
        screen(slides, out, model="flaky", models=models)
    assert "503" in cohort_rows(out)["a"]["reason"]
    fields, server.always["DifferentialReply"] = len(server.of("FieldReply")), mended
    assert screen(slides, out, model="flaky", models=models).statuses == {"ok": 2}
    assert len(server.of("FieldReply")) == fields


@pytest.mark.parametrize("fault", ["quota", "key"])
def test_an_empty_account_or_wrong_key_leaves_slides_pending(slides, out, server, fault):
    server.key = "secret" if fault == "key" else None
    server.always["FieldReply"] = Raw(status=429, error={"type": "insufficient_quota"})
    with pytest.raises(FailedItemsError, match="stopped") as stopped:
        screen(slides, out, model=server.model, parallel_slides=1)
    assert stopped.value.outcome.statuses == {"pending": 2}
    assert len(server.seen) == (fault == "quota")


def test_the_concurrency_limit_holds_across_workers(synthetic, out, server):
    server.delay = 0.2
    screen(synthetic, out, model=server.model, max_fields=9, limits={"concurrency": 3}, parallel_slides=3)
    assert server.most_at_once() == 3


def test_a_killed_worker_loses_nothing_and_repeats_no_call(slides, out, server):
    def kill_the_explorers(seen):
        for process in psutil.Process().children(recursive=True):
            if "ray::_explore" in " ".join(process.cmdline()):
                process.send_signal(signal.SIGSEGV)  # as when a reader crashes
        return field_reply(seen)

    server.script["FieldReply"] += [field_reply, kill_the_explorers]
    assert screen(slides / "a.tiff", out, model=server.model).statuses == {"ok": 1}
    assert len(server.of("FieldReply")) == len(result(out, "a")["fields"])


def test_a_reader_that_hangs_fails_its_slide_alone(slides, out):
    os.mkfifo(slides / "stuck.svs")  # opening it blocks, as on a dead network share
    with pytest.raises(FailedItemsError):
        screen(slides, out, max_fields=2, reader_timeout_s=2)
    rows = cohort_rows(out)
    assert [row["status"] for row in rows.values()] == ["surveyed", "surveyed", "failed"]
    assert "crashed, hung" in rows["stuck"]["reason"]


def test_a_damaged_cache_changes_no_result(slides, out, tmp_path):
    settings = {"max_fields": 5, "cache": {"folder": tmp_path / "cache"}}
    screen(slides, out, **settings)
    cached = list((tmp_path / "cache").rglob("c.*"))
    assert cached
    for file in cached:
        file.write_bytes(os.urandom(file.stat().st_size))
    screen(slides, tmp_path / "again", **settings)
    assert all(
        field.read_bytes() == (tmp_path / "again" / field.relative_to(out)).read_bytes()
        for field in out.glob("slides/*/fields/*")
    )


def test_two_runs_cannot_share_a_folder(slides, out):
    with locked_output(out), pytest.raises(InputError, match="another run"):
        screen(slides, out)


def test_a_file_still_being_copied_waits_for_the_next_run(slides, out):
    assert screen(slides, out, settle_s=60).statuses == {"pending": 2}
    time.sleep(0.2)
    assert screen(slides, out, settle_s=0.1, max_fields=2).statuses == {"surveyed": 2}


def test_a_plan_sends_no_image_runs_as_it_stands_and_is_refused_when_stale(synthetic, out, server, tmp_path):
    slide = tmp_path / "a.tiff"
    slide.write_bytes((synthetic.parent / "synthetic-3.tiff").read_bytes())
    models = {"priced": {"name": "scripted", "base_url": server.url, "input_price": 2}}
    (planned,) = screen(slide, out, plan=True, model="priced", models=models, question="cancer?", max_fields=9).slides
    assert [seen.images for seen in server.seen] == [[]]
    assert (len(planned.regions), planned.estimate.calls) == (3, 9)
    screen(out / "plan.json", out, drop=["R2"])
    done = result(out, "a")
    assert len(server.of("ChecklistReply")) == 1
    assert {field["region"] for field in done["fields"]} == {"R1", "R3"}
    assert "R2 left out" in done["reason"]
    assert done["usage"]["cost"] == pytest.approx(planned.estimate.cost, rel=0.3)
    with pytest.raises(InputError, match="no region R9"):
        screen(out / "plan.json", out, drop=["R9"])
    tissue_slide(slide)
    with pytest.raises(InputError, match="stale"):
        screen(out / "plan.json", out)


def test_a_review_is_continued_and_the_nightly_rerun_keeps_it(synthetic, out, server):
    slide, settings = synthetic.parent / "synthetic-3.tiff", {"model": server.model, "max_fields": 6}
    screen(slide, out, **settings)
    region = result(out, "synthetic-3")["regions"][2]["box"]
    screen(slide, out, continue_review=True, region=region, **settings)
    assert screen(slide, out, **settings).screened == 0
    done = result(out, "synthetic-3")
    assert (len(done["fields"]), len(server.of("FieldReply")), done["scope"]) == (12, 12, None)
    assert {field["region"] for field in done["fields"][6:]} == {"R3"}


def test_the_worklist_leads_with_malignancy_and_a_case_gets_one_report(slides, out, server):
    (slides / "cohort.csv").write_text("slide,case\nb.tiff,S1/27\ngone.svs,S1/27\na.tiff,S1/27\n")
    screen(slides / "cohort.csv", out, model=server.model, failures_allowed=1)
    page = (out / "index.html").read_text()
    assert page.index("slides/a/") < page.index("slides/gone/") < page.index("slides/b/")
    combined = next(out.glob("cases/*.html")).read_text()
    assert combined.index("Not examined: gone") < combined.index("Carcinoma") < combined.index("Normal tissue")
