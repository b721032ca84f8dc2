"""The whole pipeline on real tissue: train on the training split, then search 24 needle slides of the test split.

`python -m benchmarks.needles SEED` searches 12 other slides without the controls. Tune on those.
"""

import json
import sys

import yaml

from benchmarks import measuring
from benchmarks.measuring import SCRATCH, SHARED, measure, print_header, print_row
from tests.support.commands import read_csv

TRAINING_SEED, REPORTED_SEED = 1, 2027  # the search was tuned on other seeds


def main() -> None:
    measuring.require_shared()
    out, slides = SCRATCH / "needle-pipeline", SHARED / "data/slides"
    out.mkdir(parents=True, exist_ok=True)
    sources = {
        "patches": {"path": str(SHARED / "data/patches"), "questions": {"feature": 0.05}},
        "needles": {
            "path": str(measuring.needle_slides(12, TRAINING_SEED, "train")),
            "outside_is_normal": True,
            "fields_per_slide": 16,
            "magnifications": [20, 5],
            "questions": {"describe": 0.5, "feature": 1.5, "differential": 1.5},
        },
    }
    for name, source in sources.items():
        (out / f"{name}.yaml").write_text(yaml.safe_dump(source | {"name": name}))
    evaluation = {"controls": ["thumbnail", "random"], "budgets": [8, 24]}
    count, seed, evaluation = (12, int(sys.argv[1]), {}) if sys.argv[1:] else (24, REPORTED_SEED, evaluation)
    config = {
        "curate": {"sources": [f"{name}.yaml" for name in sources], "validation_share": 0},
        "evaluate": {"benchmarks": [str(measuring.needle_slides(count, seed))], **evaluation},
        "promote": {"metric": "top1", "at_least": 0},
        "screen": {"inputs": [str(slides)]},  # real slides, all out of the model's depth
    }
    (out / "pipeline.yaml").write_text(yaml.safe_dump(config))
    measure("pipeline", out / "pipeline.yaml", "--out", out)
    print((out / "evaluation/tables.md").read_text())
    walks = read_csv(out / "evaluation/walks.csv")
    print_header(*walks[0])
    for walk in walks:
        print_row(*walk.values())
    print(json.dumps({row["id"]: row["reason"] for row in read_csv(out / "screening/cohort.csv")}, indent=1))


if __name__ == "__main__":
    main()
