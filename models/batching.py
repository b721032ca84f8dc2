"""Gather requests from many threads into batches."""

import queue
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from contextlib import suppress
from typing import Generic, TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")
_GATHER_S = 0.01


class Batcher(Generic[Item, Answer]):
    """Runs `work` on one thread. Only items with the same `kind` share a batch."""

    def __init__(self, work: Callable[[list[Item]], list[Answer]], kind: Callable[[Item], Hashable], size: int) -> None:
        self._work, self._kind, self._size = work, kind, size
        self._waiting: queue.SimpleQueue[tuple[Item, Future[Answer]]] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="batcher", daemon=True).start()

    def submit(self, item: Item) -> Future[Answer]:
        future: Future[Answer] = Future()
        self._waiting.put((item, future))
        return future

    def _serve(self) -> None:
        held: list[tuple[Item, Future[Answer]]] = []
        while True:
            held = held or [self._waiting.get()]
            with suppress(queue.Empty):
                while True:
                    held.append(self._waiting.get(timeout=_GATHER_S if len(held) < self._size else 0))
            kind = self._kind(held[0][0])  # the oldest goes first, so none starves
            batch = [entry for entry in held if self._kind(entry[0]) == kind][: self._size]
            taken = {id(entry) for entry in batch}
            held = [entry for entry in held if id(entry) not in taken]
            self._run([entry for entry in batch if entry[1].set_running_or_notify_cancel()])

    def _run(self, batch: list[tuple[Item, Future[Answer]]]) -> None:
        try:
            answers = self._work([item for item, _ in batch]) if batch else []
        except Exception as error:
            if len(batch) == 1:
                batch[0][1].set_exception(error)
                return
        else:
            for (_, future), answer in zip(batch, answers, strict=True):
                future.set_result(answer)
            return
        # One bad request, or a batch too large for memory, must not fail its neighbours.
        self._run(batch[: len(batch) // 2])
        self._run(batch[len(batch) // 2 :])
