"""Screening at scale, with a scripted endpoint:

`python -m benchmarks.cohort [start] [cpu] [concurrency] [rerun] [growth]`.
"""

import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import httpx

from benchmarks import measuring
from benchmarks.measuring import SCRATCH, SHARED, measure, print_header, print_row
from slideseek.configs.screening import ScreenSettings
from slideseek.tasks.cohort import read_cohort
from slideseek.tasks.reports.folder import ResultsFolder, read_result
from slideseek.tasks.screening import Screener
from tests.support.commands import Command, read_csv
from tests.support.scripted_server import ScriptedServer, diagnosis


def cohort_of(count: int, folder: Path, linked: bool = False) -> Path:
    """Copies of six needle slides, each with its own fingerprint, so the cache is cold. Links need it turned off."""
    slides = sorted(measuring.needle_slides(6, 5).parent.glob("slides/*"))
    (folder / "slides").mkdir()
    for number in range(count):
        (os.link if linked else shutil.copyfile)(slides[number % len(slides)], folder / "slides" / f"{number}.tiff")
    return folder / "slides"


def run(count: int, delay: float, *agents: str, linked: bool = False):
    """Nothing is ever suspicious, so every slide takes all 47 fields."""
    with tempfile.TemporaryDirectory(dir=SCRATCH) as scratch, ScriptedServer(delay, keep_bodies=False) as server:
        server.always["FieldReply"] = {"finding": "Bland tissue. " * 12, "lesion": "no"}
        server.always["DifferentialReply"] = lambda seen: diagnosis(seen, "Normal tissue", "normal")
        folder, roles = Path(scratch), [word for role in ("model", *agents) for word in (f"--{role}", server.model)]
        (folder / "config.yaml").write_text("cache: {max_gb: 0}" if linked else "{}")
        cost = measure(
            "screen",
            cohort_of(count, folder, linked),
            "--config",
            folder / "config.yaml",
            "--out",
            folder / "out",
            *roles,
            env={"SLIDESEEK_HOME": str(folder / "home")},
        )
        rows, busy = read_csv(folder / "out/cohort.csv"), server.mean_at_once()
        return cost, busy, *(statistics.mean(int(row[name]) for row in rows) for name in ("fields_viewed", "tokens"))


def cpu_table(*counts: int, linked: bool = False) -> None:
    print_header(
        "Slides", "Fields a slide", "Seconds", "CPU-seconds a slide, start-up included", "Peak GB", "Driver's GB"
    )
    for count in counts:
        cost, _, fields, _ = run(count, 0, linked=linked)
        print_row(count, float(fields), round(cost.seconds), cost.cpu_seconds / count, cost.peak_gb, cost.driver_gb)


def concurrency_table() -> None:
    print_header("Agents", "Slides", "Fields a slide", "Share of the 16 calls in use", "Tokens a slide")
    for name, count, agents in (("Built in", 48, ()), ("LLM", 32, ("supervisor", "explorer"))):
        _, busy, fields, tokens = run(count, 1, *agents)
        print_row(name, count, float(fields), f"{busy / 16:.0%}", f"{tokens:,.0f}")


def rerun_table() -> None:
    """One real result stands for each of 10,000 finished slides."""
    with tempfile.TemporaryDirectory(dir=SCRATCH) as scratch, ScriptedServer() as server:
        folder, options = Path(scratch), ("--model", server.model)
        server.always["FieldReply"] = {"finding": "Bland tissue. " * 12, "lesion": "no"}
        slides, results = cohort_of(1, folder), ResultsFolder(folder / "out")
        measure("screen", slides, "--out", results.root, *options)
        for number in range(1, 10_000):
            os.link(slides / "0.tiff", slides / f"{number}.tiff")
        result, screener = read_result(results.slide("0")), Screener(ScreenSettings(model=server.model))
        for entry in read_cohort([slides]):
            if entry.id != "0":
                shutil.copytree(
                    results.slide("0"),
                    results.slide(entry.id),
                    copy_function=os.link,
                    ignore=shutil.ignore_patterns("fields", "result.json"),
                )
                copy = result.model_copy(update={"id": entry.id, "key": screener.job(entry).key})
                (results.slide(entry.id) / "result.json").write_text(copy.model_dump_json(indent=1))
        calls, cost = len(server.seen), measure("screen", slides, "--out", results.root, *options)
        print_header("Rerun over 10,000 finished slides, s", "Calls", "Driver's GB")
        print_row(cost.seconds, len(server.seen) - calls, cost.driver_gb)
        shutil.copy(results.root / "index.html", SCRATCH / "index-of-10000.html")


def start_table() -> None:
    with tempfile.TemporaryDirectory(dir=SCRATCH) as scratch, ScriptedServer() as server:
        slide, home = SHARED / "data/slides/cmu-1-small-region.svs", {"SLIDESEEK_HOME": f"{scratch}/home"}
        first = measure("screen", slide, "--out", f"{scratch}/out", "--model", server.model, env=home)
        viewer = Command("view", f"{scratch}/out", "--port", 0, env=home)
        with httpx.Client(base_url=viewer.process.stdout.readline().split()[-1]) as client:
            times = [
                client.get(f"/api/slides/0/tiles/0/{x}/{y}").elapsed.total_seconds()
                for _ in range(2)
                for x in range(8)
                for y in range(8)
            ]
        viewer.process.terminate()
        started = time.perf_counter()
        Command("--help").process.communicate()
        print_header("`--help`, s", "One small slide from a cold start, s", "A cached viewer tile, ms")
        print_row(time.perf_counter() - started, first.seconds, 1000 * statistics.median(times[64:]))


if __name__ == "__main__":
    measuring.require_shared()
    SCRATCH.mkdir(parents=True, exist_ok=True)
    tables = {
        "start": start_table,
        "cpu": lambda: cpu_table(30),
        "concurrency": concurrency_table,
        "rerun": rerun_table,
        "growth": lambda: cpu_table(30, 300, linked=True),  # 300 copies would take 70 GB
    }
    for wanted in sys.argv[1:] or tables:
        tables[wanted]()
