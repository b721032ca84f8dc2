"""Prefect tasks side by side, with a cap on how many exist at once."""

import contextvars
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE

from slideseek.flows.model_actors import interrupted

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def as_task(name: str, work: Callable[[], Outcome]) -> Outcome:
    """Run `work` as a Prefect task. It takes no arguments, so Prefect neither walks nor stores any."""
    box: list[Outcome] = []
    task(name=name, cache_policy=NO_CACHE, persist_result=False)(lambda: box.append(work()))()
    return box[0]


def side_by_side(work: Callable[[Item], Outcome], items: Iterable[Item], width: int) -> Iterator[Outcome]:
    """Yield outcomes as they finish. After an error or Ctrl-C nothing new starts, and waiting threads give up."""
    waiting = iter(items)
    running: set[Future[Outcome]] = set()
    try:
        with ThreadPoolExecutor(width) as pool:
            try:
                while True:
                    fresh = islice(waiting, width - len(running))
                    running |= {pool.submit(contextvars.copy_context().run, work, item) for item in fresh}
                    if not running:
                        return
                    done, running = wait(running, return_when=FIRST_COMPLETED)
                    yield from (future.result() for future in done)
            except BaseException:
                interrupted.set()
                raise
    finally:
        interrupted.clear()
