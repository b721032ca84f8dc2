"""Faults of a night's run, with real processes and real servers on loopback."""

import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import fsspec
import httpx
import psutil
import pytest
from moto.server import ThreadedMotoServer

from tests.support.commands import Command, cohort_rows, read_csv, slideseek, wait_until
from tests.support.slides import tissue_slide

pytestmark = pytest.mark.slow
PROGRAMS = Path(sys.executable).parent
SLIDES, AT_ONCE = 6, 3


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    folder = tmp_path_factory.mktemp("night")
    for seed in range(SLIDES):
        tissue_slide(folder / f"{seed}.tiff", seed=seed)
    return folder


@pytest.fixture
def command(slides, server, tmp_path):
    (tmp_path / "config.yaml").write_text(f"limits: {{concurrency: {AT_ONCE}}}")
    server.delay = 0.2

    def arguments(source=slides, out=tmp_path / "out"):
        return "screen", source, "--out", out, "--model", server.model, "--config", tmp_path / "config.yaml"

    return arguments


@pytest.fixture
def start():
    """Start a server, and end all of its processes after the test."""

    def end(started):
        for process in started.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        started.process.wait()

    with ExitStack() as running:

        def run(program, *arguments, **environment):
            started = Command(*arguments, program=PROGRAMS / program, env=environment, output=subprocess.DEVNULL)
            started.end = lambda: end(started)
            running.callback(started.end)
            return started

        yield run


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


def answers(url):
    with suppress(httpx.HTTPError):
        return httpx.get(url).is_success


def assert_all_done(out):
    assert [row["status"] for row in read_csv(out / "cohort.csv")] == ["ok"] * SLIDES
    assert len(list((out / "slides").iterdir())) == SLIDES


def calls_needed(out):
    return sum(line.count('"event": "call"') for trace in out.glob("slides/*/trace.jsonl") for line in trace.open())


def test_kills_and_ctrl_c_lose_nothing_and_repeat_only_calls_in_flight(command, server, tmp_path):
    rng, out, finished = random.Random(0), tmp_path / "out", {}
    for ending in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
        run, target = Command(*command()), len(server.seen) + rng.randint(8, 16)
        wait_until(lambda: len(server.seen) >= target, 60)  # noqa: B023
        (os.killpg if ending == signal.SIGINT else os.kill)(run.process.pid, ending)
        assert "Traceback" not in run.finish(status=None)
        assert len(cohort_rows(out)) == SLIDES
        finished = {path: path.stat().st_mtime_ns for path in out.glob("slides/[!.]*/result.json")} | finished
    slideseek(*command())
    assert_all_done(out)
    assert finished and all(path.stat().st_mtime_ns == written for path, written in finished.items())
    assert len(server.seen) <= calls_needed(out) + 3 * AT_ONCE


def test_a_full_disk_stops_the_run_and_the_next_finishes_it(command, server, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=6m", "tmpfs", out], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        assert "cannot be saved" in slideseek(*command(), status=1)
        subprocess.run(["mount", "-o", "remount,size=99m", out], check=True)
        slideseek(*command())
        assert_all_done(out)
        assert len(server.seen) <= calls_needed(out) + AT_ONCE
    finally:
        subprocess.run(["umount", "--lazy", out], check=True)


TWO_NODES = """
import pathlib, sys, time
from ray.cluster_utils import Cluster
cluster = Cluster()
nodes = [cluster.add_node(num_cpus=1, object_store_memory=200_000_000, include_dashboard=False) for _ in range(2)]
raylets = [str(node.all_processes["raylet"][0].process.pid) for node in nodes]
pathlib.Path(sys.argv[1]).write_text(" ".join([cluster.address, *raylets]))
time.sleep(600)
"""


def test_losing_a_second_ray_node_loses_no_slide(command, server, start, tmp_path):
    cluster = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "test" * 8}
    facts = tmp_path / "cluster"
    start("python", "-c", TWO_NODES, facts, RAY_USAGE_STATS_ENABLED="0", RAY_health_check_period_ms="500", **cluster)
    address, *raylets = wait_until(lambda: facts.exists() and facts.read_text().split())
    head, second = (psutil.Process(int(pid)) for pid in raylets)
    run = Command(*command(), env=cluster | {"RAY_ADDRESS": address})

    def is_exploring(raylet):
        assert run.process.poll() is None, run.process.stdout.read()
        with suppress(psutil.Error):
            return any("ray::_explore" in " ".join(worker.cmdline()) for worker in raylet.children())

    wait_until(lambda: is_exploring(head))
    wait_until(lambda: is_exploring(second))
    for process in (second, *second.children()):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    run.finish()
    assert_all_done(tmp_path / "out")
    assert len(server.seen) <= calls_needed(tmp_path / "out") + AT_ONCE


def test_real_servers_and_s3_and_then_the_servers_go_away(command, server, slides, start, tmp_path):
    prefect_port, mlflow_port = free_port(), free_port()
    quiet = {
        "PREFECT_HOME": str(tmp_path / "prefect"),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    prefect = start("prefect", "server", "start", "--port", prefect_port, "--no-ui", **quiet)
    stores = [f"--backend-store-uri=sqlite:///{tmp_path}/mlflow.db", f"--artifacts-destination={tmp_path}/artifacts"]
    mlflow = start(
        "mlflow",
        "server",
        "--port",
        mlflow_port,
        "--workers=1",
        *stores,
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        **quiet,
    )
    storage = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    storage.start()
    s3_url = f"http://127.0.0.1:{storage.get_host_and_port()[1]}"
    environment = {
        "PREFECT_API_URL": f"http://127.0.0.1:{prefect_port}/api",
        "PREFECT_CLIENT_MAX_RETRIES": "1",
        "MLFLOW_TRACKING_URI": f"http://127.0.0.1:{mlflow_port}",
        **{
            "AWS_ENDPOINT_URL": s3_url,
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_EC2_METADATA_DISABLED": "true",
        },
    }
    try:
        files = fsspec.filesystem("s3", key="test", secret="test", endpoint_url=s3_url, use_listings_cache=False)
        files.mkdir("lab")
        files.pipe({f"lab/slides/{slide.name}": slide.read_bytes() for slide in slides.iterdir()})
        wait_until(
            lambda: (
                answers(f"{environment['PREFECT_API_URL']}/health")
                and answers(f"{environment['MLFLOW_TRACKING_URI']}/health")
            )
        )
        remote = command("s3://lab/slides", "s3://lab/out")
        assert f"{SLIDES} ok" in slideseek(*remote, env=environment)
        assert [
            run["state_name"] for run in httpx.post(f"{environment['PREFECT_API_URL']}/flow_runs/filter").json()
        ] == ["Completed"]
        assert (
            len(list(tmp_path.glob("artifacts/**/result.json")))
            == len(files.glob("lab/out/slides/*/report.html"))
            == SLIDES
        )
        files.pipe("lab/slides/0.tiff", tissue_slide(tmp_path / "new.tiff", seed=99).read_bytes())
        shutil.rmtree(Path(os.environ["SLIDESEEK_HOME"]) / "staging")  # as on another machine
        assert "1 screened" in slideseek(*remote, env=environment)
        assert len(files.glob("lab/out/superseded/0/*/result.json")) == 1
    finally:
        storage.stop()

    run, before = Command(*command(), env=environment), len(server.seen)
    wait_until(lambda: len(server.seen) > before + 5)
    prefect.end()
    mlflow.end()
    output = run.finish()
    assert "MLflow cannot be written" in output and "Prefect could not record" in output
    assert_all_done(tmp_path / "out")


def test_a_schedule_runs_the_deployment(command, tmp_path):
    with (tmp_path / "config.yaml").open("a") as config:
        config.write("\nsettle_s: 0")
    served, log = Command("schedule", "--cron", "0 22 * * *", "--now", *command()), []
    reader = threading.Thread(target=lambda: [log.append(line) for line in served.process.stdout], daemon=True)
    reader.start()
    try:
        wait_until(lambda: not reader.is_alive() or any("screen: completed" in line for line in log), 180)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(served.process.pid, signal.SIGINT)
    reader.join(60)
    served.finish(status=None)
    assert {row["status"] for row in read_csv(tmp_path / "out/cohort.csv")} == {"ok"}
    for words in ("Serving screen/nightly at '0 22 * * *'", "screen: running", "Worklist: ", "screen: completed"):
        assert words in "".join(log)


@pytest.mark.parametrize("words", [("curate", "typo"), ("evaluate", "pathmmu", "--data", "typo", "--model", "m")])
def test_a_schedule_refuses_a_slip_at_once(words, tmp_path):
    assert "typo does not exist" in slideseek("schedule", *words, "--out", tmp_path, status=2)


def test_doctor_says_how_to_mend_a_problem(server):
    assert "problem" not in slideseek("doctor", "--model", server.model)
    server.key = "secret"
    assert "Put the right key in SLIDESEEK_API_KEY" in slideseek("doctor", "--model", server.model, status=1)
