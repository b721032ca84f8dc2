"""Curation at scale, without its model stages: `python -m benchmarks.curation [records] [images]`."""

import csv
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks.measuring import SCRATCH, measure, print_header, print_row

WORDS = "nests glands sheets of atypical bland spindle cells with without necrosis mitoses in a fibrous stroma".split()


def write_table(path: Path, header: tuple[str, ...], rows) -> Path:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header])
        csv.writer(file).writerows(rows)
    return path


def draw_images(folder: Path, count: int) -> list[str]:
    rng, names = np.random.default_rng(0), [f"{number}.jpg" for number in range(count)]
    for name in names:
        cv2.imwrite(
            str(folder / name),
            cv2.resize(rng.integers(0, 256, (16, 16, 3), np.uint8), (336, 336)),
            [cv2.IMWRITE_JPEG_QUALITY, 50],
        )
    return names


def records_table() -> None:
    """The paper's 1,133,241 records, of which 289,881 are text only.

    The rest share 500 images, so decoding is not timed.
    """
    rng = np.random.default_rng(0)

    def text(number: int) -> str:
        identifier = "Mr. Quimby, MRN 1234567: " if number % 20 == 0 else ""
        return f"{identifier}Case {number // 1000}.{number % 1000} shows " + " ".join(
            WORDS[n] for n in rng.integers(len(WORDS), size=40)
        )

    with tempfile.TemporaryDirectory(dir=SCRATCH) as scratch:
        folder = Path(scratch)
        images = draw_images(folder, 500)
        captions = write_table(
            folder / "captions.csv", ("image", "caption"), ((images[n % 500], text(n)) for n in range(843_360))
        )
        questions = write_table(
            folder / "questions.csv", ("question", "answer"), (("What is it?", text(n)) for n in range(289_881))
        )
        cost = measure("curate", captions, questions, "--out", folder / "out")
    print_header("Records", "Minutes", "Peak GB")
    print_row("1,133,241", cost.seconds / 60, cost.peak_gb)


def images_table() -> None:
    print_header("Images", "Seconds", "Peak GB")
    with tempfile.TemporaryDirectory(dir=SCRATCH) as scratch:
        folder = Path(scratch)
        images = draw_images(folder, 100_000)
        for count in (10_000, 100_000):
            table = write_table(
                folder / f"{count}.csv", ("image", "caption"), ((name, "Solid nests.") for name in images[:count])
            )
            cost = measure("curate", table, "--out", folder / f"out-{count}")
            print_row(f"{count:,}", round(cost.seconds), cost.peak_gb)


if __name__ == "__main__":
    SCRATCH.mkdir(parents=True, exist_ok=True)
    for wanted in sys.argv[1:] or ["records", "images"]:
        {"records": records_table, "images": images_table}[wanted]()
