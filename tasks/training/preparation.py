"""Checks and tokenises every sample before training starts, into a file that all ranks map."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from slideseek.configs.errors import InputError
from slideseek.configs.training import TrainSettings
from slideseek.models.pathchat import PathChatProcessor
from slideseek.models.pictures import UnreadableImageError, open_rgb
from slideseek.tasks.dataset import Sample
from slideseek.tasks.files import write_csv
from slideseek.tasks.progress import Progress
from slideseek.tasks.training.labels import BadSampleError, Labeller

_SCHEMA = pa.schema(
    {
        **dict.fromkeys(("id", "group"), pa.string()),
        **dict.fromkeys(("held_out", "caption", "is_pathology"), pa.bool_()),
        **dict.fromkeys(("length", "answer_tokens", "tiles"), pa.int32()),
        **dict.fromkeys(("images", "image_keys"), pa.list_(pa.string())),
        "ids": pa.list_(pa.int32()),
        "supervised": pa.list_(pa.bool_()),
    }
)


@dataclass(frozen=True)
class DataSummary:
    hash: str  # of what the model will see: tokens, masks, splits and the images' bytes
    counts: dict[str, int]


def prepare(
    samples: Iterator[Sample], processor: PathChatProcessor, settings: TrainSettings, file: Path, report: Path
) -> DataSummary:
    """Bad, cut and dropped samples are listed in `report`. The test split is never read into `file`."""
    labeller, digest = Labeller(processor, settings.max_length), hashlib.sha256()
    counts = Counter(dict.fromkeys(("train", "validation", "bad", "cut", "dropped"), 0))
    images: dict[Path, tuple[str, int] | str] = {}
    faults = []

    def examine(path: Path) -> tuple[str, int] | str:
        try:
            tokens = processor.image_tokens(*open_rgb(path).size)
            return hashlib.sha256(path.read_bytes()).hexdigest()[:32], tokens
        except UnreadableImageError as error:
            return str(error)

    def row_of(sample: Sample) -> dict[str, Any] | None:
        facts = [fact for path in sample.images if not isinstance(fact := images[path], str)]
        if len(facts) < len(sample.images):
            raise BadSampleError(next(fact for path in sample.images if isinstance(fact := images[path], str)))
        tokens = labeller.tokens(sample, [count for _, count in facts])
        if tokens is None or tokens.was_cut:
            outcome = "dropped" if tokens is None else "cut"
            faults.append(
                {"id": sample.id, "outcome": outcome, "reason": f"it is over max_length, {settings.max_length} tokens"}
            )
        if tokens is None:
            return None
        keys = [key for key, _ in facts[: tokens.images]]
        digest.update(
            tokens.ids.tobytes() + tokens.supervised.tobytes() + f"{keys}{sample.split}{sample.caption}".encode()
        )
        counts[sample.split] += 1
        return {
            **{"id": sample.id, "group": sample.group, "held_out": sample.split != "train"},
            **{"caption": sample.caption and bool(keys), "is_pathology": sample.is_pathology},
            **{"length": len(tokens.ids), "answer_tokens": int(tokens.supervised.sum())},
            "tiles": sum(count for _, count in facts[: tokens.images]) // processor.tokens_per_tile,
            **{"images": [str(path.absolute()) for path in sample.images[: tokens.images]], "image_keys": keys},
            **{"ids": tokens.ids, "supervised": tokens.supervised},
        }

    wanted = (sample for sample in samples if sample.split != "test")
    with (
        pa.ipc.new_file(str(file), _SCHEMA) as writer,
        ThreadPoolExecutor() as pool,
        Progress("Checking samples", None) as progress,
    ):
        while batch := list(islice(wanted, 1024)):
            fresh = list({path for sample in batch for path in sample.images if path not in images})
            images.update(zip(fresh, pool.map(examine, fresh), strict=True))
            rows = []
            for sample in batch:
                try:
                    rows.append(row_of(sample))
                except BadSampleError as error:
                    faults.append({"id": sample.id, "outcome": "bad", "reason": str(error)})
            writer.write_table(pa.Table.from_pylist([row for row in rows if row], _SCHEMA))
            progress.advance(len(batch))
    counts.update(fault["outcome"] for fault in faults)
    write_csv(report, ("id", "outcome", "reason"), faults)
    if counts["bad"] and not settings.skip_bad_samples:
        first = next(fault for fault in faults if fault["outcome"] == "bad")
        raise InputError(
            f"{counts['bad']} bad sample(s), such as {first['id']}: {first['reason']}. {report} lists them. "
            "Mend them, or set `skip_bad_samples: true`"
        )
    if not counts["train"]:
        raise InputError(f"no sample is left to train on{f'; see {report}' if faults else ''}")
    return DataSummary(digest.hexdigest()[:32], dict(counts))


class Prepared:
    """Samples are known by their row numbers."""

    def __init__(self, file: Path, settings: TrainSettings) -> None:
        self.table, self._settings = pa.ipc.open_file(pa.memory_map(str(file))).read_all(), settings

    def column(self, name: str) -> NDArray[Any]:
        values: NDArray[Any] = self.table[name].to_numpy()
        return values

    @cached_property
    def lengths(self) -> NDArray[Any]:
        return self.column("length")

    def row(self, number: int) -> dict[str, Any]:
        row: dict[str, Any] = self.table.slice(number, 1).to_pylist()[0]
        return row

    def rows_for(self, stage: int, *, held_out: bool) -> NDArray[Any]:
        wanted = (self.column("held_out") == held_out) & (self.column("caption") if stage == 1 else True)
        most = self._settings.validation_samples if held_out else self._settings.max_captions if stage == 1 else None
        return np.sort(np.random.default_rng(self._settings.seed).permutation(np.flatnonzero(wanted))[:most])
