"""What the benchmarks share: outside data, peers' environments, and printing."""

import itertools
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
SCRATCH = ROOT / "runs/benchmarks"
SLIDESEEK = Path(sys.executable).with_name("slideseek")


def require_shared() -> None:
    if not (SHARED / "data").is_dir():
        print("Skipped: the outside data in ../shared is absent.")
        sys.exit(0)


def needle_slides(count: int, seed: int, split: str = "test", fields: int = 1000) -> Path:
    """Return the cohort table of needle slides, building them on first use."""
    folder = SCRATCH / f"needles-{split}-{count}-{seed}-{fields}"
    if not (folder / "done").exists():
        options = ["--slides", str(count), "--seed", str(seed), "--split", split, "--fields", str(fields)]
        subprocess.run(
            [sys.executable, SHARED / "tools/make_needle_slides.py", folder, *options], check=True, stdout=sys.stderr
        )
        (folder / "done").touch()
    return folder / "cohort.csv"


def peer_python(name: str, *packages: str) -> Path:
    """Each peer gets an environment of its own, since their newest versions do not resolve together."""
    folder = SCRATCH / f"peer-{name}"
    if not (folder / "done").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *packages], check=True)
        (folder / "done").touch()
    return folder / "bin/python"


def run_json(*command: object) -> dict[str, float]:
    """Run a fresh process whose last line of output is JSON."""
    output = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])


def print_row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float  # over every process that the command started
    peak_gb: float  # the most that they held together, shared pages counted once
    driver_gb: float


def measure(*arguments: object, env: dict[str, str] | None = None) -> Cost:
    """Run `slideseek`, sampling its processes twice a second."""
    started, cpu, peak, driver = time.perf_counter(), {}, 0.0, 0.0
    with psutil.Popen([SLIDESEEK, *map(str, arguments)], env=os.environ | (env or {}), stdout=sys.stderr) as command:
        for sample in itertools.count():
            held = 0
            with suppress(psutil.Error):
                for process in (command, *command.children(recursive=True)):
                    with suppress(psutil.Error):
                        cpu[process.pid] = sum(process.cpu_times()[:2])
                        held += process.memory_full_info().pss if sample % 10 == 0 else 0  # slow to read
                driver = max(driver, command.memory_info().rss)
            peak = max(peak, held)
            with suppress(psutil.TimeoutExpired):
                if command.wait(0.5):
                    sys.exit(f"slideseek {arguments[0]} failed")
                break
    return Cost(time.perf_counter() - started, sum(cpu.values()), peak / 1e9, driver / 1e9)
