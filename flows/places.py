"""The places for explorers, over all slides. Each explorer at work holds a process."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Places:
    """The oldest slide goes first. With equal turns all slides end together, and the model idles between batches."""

    def __init__(self, count: int) -> None:
        self._free, self._changed = count, threading.Condition()
        self._waiting: list[float] = []

    @contextmanager
    def taken(self, slide_started: float) -> Iterator[None]:
        with self._changed:
            self._waiting.append(slide_started)
            self._changed.wait_for(lambda: self._free and slide_started == min(self._waiting))
            self._waiting.remove(slide_started)
            self._free -= 1
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._free += 1
                self._changed.notify_all()
