"""Statistics at the paper's size, and how busy `evaluate` keeps an endpoint."""

import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks import measuring
from benchmarks.measuring import SHARED, measure, print_header, print_row
from slideseek.configs.evaluation import ScoreSettings
from slideseek.data_catalog.benchmark_entries import benchmark_catalog
from slideseek.tasks.evaluation.metrics import tabulate
from slideseek.tasks.evaluation.predictions import Prediction
from slideseek.tasks.evaluation.scoring import Scored
from tests.support.scripted_server import ScriptedServer


def paper_items():
    """Yield a prediction with its metrics for each item of Tables 4 to 14."""
    counts = benchmark_catalog()["pathmmu"].expected
    parts = [("pathmmu", "PubMed/val", ("val",), counts["val"])]
    for name in ("PubMed", "SocialPath", "EduContent", "Atlas", "PathCLS"):
        tiny = counts[f"{name}/test-tiny"]
        parts += [("pathmmu", f"{name}/test-tiny", ("test-tiny", "test", f"{name}/test"), tiny)]
        parts += [("pathmmu", f"{name}/test", ("test",), counts[f"{name}/test"] - tiny)]
    others = {name: entry for name, entry in benchmark_catalog().items() if name not in ("pathmmu", "multipathqa")}
    parts += [(name, None, (), entry.expected["all"]) for name, entry in others.items() if entry.expected]
    for benchmark, subset, pools, count in parts:
        names = ["meteor"] if "caption" in benchmark else ["top1", "top3"] if "ddx" in benchmark else ["accuracy"]
        for number in range(count):
            options = {key: key if subset is None else f"{key}{subset}{number}" for key in "ABCD"}
            given = {"benchmark": benchmark, "subset": subset, "pools": pools, "options": options}
            yield Prediction(id=str(number), answer="ABCD"[number % 4], response="A", **given), names


def main() -> None:
    rng, items = np.random.default_rng(0), list(paper_items())
    scored = {
        f"model {n}": [Scored(item, "A", dict.fromkeys(names, float(rng.random() < 0.6))) for item, names in items]
        for n in range(12)
    }
    started = time.perf_counter()
    metrics, comparisons = tabulate(scored, defaultdict(str), ScoreSettings())
    print_header("Models", "Items each", "Intervals", "Paired tests", "Seconds")
    print_row(12, len(items), len(metrics), len(comparisons), time.perf_counter() - started)

    measuring.require_shared()
    with tempfile.TemporaryDirectory() as out, ScriptedServer(delay=1, keep_bodies=False) as server:
        measure(
            "evaluate", "image-folder", "--data", SHARED / "data/patches", "--model", server.model, "--out", Path(out)
        )
    print_header("Calls of 1 s", "Share of the 16 calls in use")
    print_row(len(server.seen), f"{server.mean_at_once() / 16:.0%}")


if __name__ == "__main__":
    main()
