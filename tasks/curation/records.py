"""The one record that flows through curation, and the Parquet partitions that hold it."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, fields
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from dask.base import compute
from dask.callbacks import Callback
from dask.delayed import delayed

from slideseek.tasks.progress import Progress

Outcome = TypeVar("Outcome")
PARTITION_ROWS = 10_000  # fixed, so that the output does not depend on the number of workers
STAGES = ("readable", "duplicates", "image filter", "text filter", "synthesis")
LABELLED = ("labels", "regions", "verdicts")


@dataclass(slots=True)
class Record:
    """A rejected record stays, with the stage and the reason."""

    origin: str  # where in its source it came from; it never enters the data set
    images: list[str] = field(default_factory=list)
    text: str = ""
    question: str = ""
    label: str = ""
    group: str = ""
    split: str = ""
    site: str = ""
    stain: str = ""
    category: str = ""
    licence: str = ""
    mpp: str = ""
    identifiers: list[str] = field(default_factory=list)  # known from other columns, and cleared once removed
    source: str = ""
    kind: str = ""
    id: str = ""
    drafts: list[str] = field(default_factory=list)  # an LLM's replies
    stage: str = ""
    reason: str = ""

    def reject(self, stage: str, reason: str) -> None:
        self.stage, self.reason = stage, reason


_NAMES = [column.name for column in fields(Record)]
_SCHEMA = pa.schema(
    {name: pa.list_(pa.string()) if name in ("images", "identifiers", "drafts") else pa.string() for name in _NAMES}
)


def short_hash(*parts: object) -> str:
    return hashlib.blake2b("\0".join(map(str, parts)).encode(errors="replace"), digest_size=8).hexdigest()


def chance(*parts: object) -> float:
    """A number from 0 to 1 that depends on its arguments alone."""
    return int(short_hash(*parts), 16) / 2**64


def read_partition(path: Path) -> list[Record]:
    return [Record(*values) for values in zip(*pq.read_table(path).to_pydict().values(), strict=True)]


def write_partition(path: Path, records: list[Record]) -> None:
    pq.write_table(pa.table({name: [getattr(record, name) for record in records] for name in _NAMES}, _SCHEMA), path)


class Partitions:
    def __init__(self, folder: Path, records: Iterable[Record], workers: int | None) -> None:
        folder.mkdir(parents=True)
        self.paths: list[Path] = []
        self._workers, waiting = workers, iter(records)
        while batch := list(islice(waiting, PARTITION_ROWS)):
            self.paths.append(folder / f"{len(self.paths):05}.parquet")
            write_partition(self.paths[-1], batch)

    def kept(self, *columns: str) -> Iterator[tuple[Any, ...]]:
        """Yield some columns of the records not yet rejected."""
        for path in self.paths:
            yield from zip(
                *pq.read_table(path, columns=list(columns), filters=[("stage", "=", "")]).to_pydict().values(),
                strict=True,
            )

    def update(self, what: str, change: Callable[[list[Record]], object]) -> None:
        """Change the records not yet rejected, in order, in this process."""
        for path in Progress(what, len(self.paths)).over(self.paths):
            records = read_partition(path)
            change([record for record in records if not record.stage])
            write_partition(path, records)

    def map(self, what: str, work: Callable[[Path], Outcome]) -> list[Outcome]:
        """Run pure Python work on each partition's file with Dask."""
        # Starting processes takes a few seconds, which only a large table repays.
        scheduler = "processes" if len(self.paths) > 3 and self._workers != 1 else "synchronous"
        return run_with_dask(what, work, self.paths, scheduler, self._workers)


def run_with_dask(
    what: str, work: Callable[[Any], Outcome], items: list[Any], scheduler: str, workers: int | None
) -> list[Outcome]:
    graph = [delayed(work, pure=False, traverse=False)(item) for item in items]
    with Progress(what, len(items)) as progress, Callback(posttask=lambda *_: progress.advance()):
        return list(compute(*graph, scheduler=scheduler, num_workers=workers, chunksize=1, optimize_graph=False))
