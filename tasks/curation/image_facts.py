"""Each image is decoded once, for its size and two fingerprints. The answers are kept for later runs."""

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from slideseek.models.pictures import UnreadableImageError, open_rgb
from slideseek.tasks.curation.records import run_with_dask

_BATCH = 200


class Facts(NamedTuple):
    digest: str  # of the file's bytes
    width: int
    height: int
    signs: bytes  # of the 16 x 16 lowest frequencies, which survive rescaling and compression
    problem: str = ""


def examine(path: str) -> Facts:
    try:
        image = open_rgb(Path(path))
    except UnreadableImageError as error:
        return Facts("", 0, 0, b"", str(error).removeprefix(f"cannot read {path}: "))
    small = np.asarray(image.convert("L").resize((64, 64), Image.Resampling.BOX), np.float32)
    signs = np.packbits(cv2.dct(small)[:16, :16] > 0).tobytes()
    return Facts(hashlib.sha256(Path(path).read_bytes()).hexdigest()[:32], *image.size, signs)


def examine_all(paths: list[str], store: Path, workers: int | None) -> dict[str, Facts]:
    def connect() -> closing[sqlite3.Connection]:
        return closing(sqlite3.connect(store, timeout=600))

    def examine_batch(batch: tuple[str, ...]) -> list[Facts]:
        keys = [
            f"{path}:{s.st_size}:{s.st_mtime_ns}" if Path(path).is_file() and (s := Path(path).stat()) else ""
            for path in batch
        ]
        with connect() as database:
            rows = [database.execute("select * from facts where key=?", (key,)).fetchone() for key in keys]
            facts = [Facts(*row[1:]) if row else examine(path) for path, row in zip(batch, rows, strict=True)]
            fresh = [
                (key, *fact[:4]) for key, fact, row in zip(keys, facts, rows, strict=True) if not (row or fact.problem)
            ]
            database.executemany("replace into facts values (?, ?, ?, ?, ?)", fresh)
            database.commit()
        return facts

    with connect() as database:
        database.executescript(
            "pragma journal_mode=wal; create table if not exists facts (key text primary key, digest, width, "
            "height, signs)"
        )
    batches = [tuple(paths[start : start + _BATCH]) for start in range(0, len(paths), _BATCH)]
    results = run_with_dask(
        "Reading images", lambda n: examine_batch(batches[n]), list(range(len(batches))), "threads", workers
    )
    return dict(zip(paths, (fact for batch in results for fact in batch), strict=True))
