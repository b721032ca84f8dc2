"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Self, TypeVar

import rich.progress
from rich.console import Console
from rich.text import Text

Item = TypeVar("Item")
_LOG_INTERVAL_S = 10


def plain(text: object) -> Text:
    """Other people's text, with no markup and no terminal escapes."""
    return Text("".join(letter if letter.isprintable() or letter == "\n" else " " for letter in str(text)))


def tell(message: str) -> None:
    Console(stderr=True, highlight=False).print(plain(message), soft_wrap=True)


class Progress:
    def __init__(self, what: str, total: int | None) -> None:
        self._what, self.total, self.done = what, total, 0
        self._lock, self._logged = threading.Lock(), time.monotonic()
        self._in_terminal = sys.stderr.isatty()
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeElapsedColumn(),
            rich.progress.TextColumn("{task.fields[note]}", markup=False),
            console=Console(stderr=True),
            disable=not self._in_terminal,
            refresh_per_second=2,
        )
        self._task = self._bar.add_task(what, total=total, note="")

    def advance(self, steps: int = 1, note: str = "") -> None:
        with self._lock:
            self.done += steps
            self._bar.update(self._task, completed=self.done, total=self.total, note=plain(note).plain)
            finished = steps and self.done == self.total
            if not self._in_terminal and (finished or time.monotonic() - self._logged > _LOG_INTERVAL_S):
                self._logged = time.monotonic()
                tell(f"{self._what}: {self.done:,}{f' of {self.total:,}' if self.total else ''} {note}".strip())

    def over(self, items: Iterable[Item]) -> Iterator[Item]:
        with self:
            for item in items:
                yield item
                self.advance()

    def __enter__(self) -> Self:
        if self._in_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._in_terminal:
            self._bar.stop()
