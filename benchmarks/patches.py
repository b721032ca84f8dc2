"""Trains the tiny profile on the labelled patches, and checks that its answers depend on the image."""

import csv
import json
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import measuring
from benchmarks.measuring import SCRATCH, SHARED, SLIDESEEK, print_header, print_row
from slideseek.configs.models import ModelSettings
from slideseek.models.interface import Request, user
from slideseek.models.local import LocalModel
from slideseek.models.pictures import load_picture

PATCHES = SHARED / "data/patches"
QUESTION = "What is the diagnosis?"
NAMES = {
    "colon_aca": "Colorectal adenocarcinoma",
    "colon_n": "Normal colon",
    "lung_aca": "Adenocarcinoma of the lung",
    "lung_n": "Normal lung",
    "lung_scc": "Squamous cell carcinoma of the lung",
}


def main() -> None:
    measuring.require_shared()
    with (PATCHES / "labels.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    out = SCRATCH / "patches"
    out.mkdir(parents=True, exist_ok=True)
    records = [
        {
            "image": row["file"],
            "group": row["group"],
            "conversations": [
                {"from": "human", "value": f"<image>\n{QUESTION}"},
                {"from": "gpt", "value": NAMES[row["label"]]},
            ],
        }
        for row in rows
        if row["split"] == "train"
    ]
    (out / "train.json").write_text(json.dumps(records))
    started = time.perf_counter()
    subprocess.run([SLIDESEEK, "train", out / "train.json", "--images", PATCHES, "--out", out], check=True)
    minutes = (time.perf_counter() - started) / 60

    model, test = LocalModel(ModelSettings(name=str(out / "model"))), [row for row in rows if row["split"] == "test"]
    with ThreadPoolExecutor(32) as pool:
        answers = list(
            pool.map(lambda r: model.complete(Request((user(load_picture(PATCHES / r["file"]), QUESTION),))).text, test)
        )
    # The prompt is the same for every patch, so shuffling the images is shuffling the answers.
    shuffled = random.Random(0).sample(answers, len(answers))
    right = [
        sum(answer == NAMES[row["label"]] for answer, row in zip(given, test, strict=True))
        for given in (answers, shuffled)
    ]
    print_header("Training, minutes", "Test patches", "Named right", "With the images shuffled")
    print_row(minutes, len(test), *(f"{count / len(test):.1%}" for count in right))


if __name__ == "__main__":
    main()
