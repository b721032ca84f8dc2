"""Prefect and Ray: the user's own when the usual variables name them, and otherwise embedded for one command."""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from slideseek.configs.errors import InputError
from slideseek.flows.prefect_server import embedded_server
from slideseek.flows.tracking import open_store_in_background

_OBJECT_STORE_BYTES = 1 << 30
prefect_lost = threading.Event()


@contextmanager
def services(*, with_ray: bool, scheduler: bool = False) -> Iterator[None]:
    """Start what is not running yet, side by side. An inner use leaves stopping to the outer one."""
    with ExitStack() as running:
        address = None if _prefect_is_configured() else running.enter_context(embedded_server(scheduler=scheduler))
        open_store_in_background()
        if with_ray:
            running.enter_context(ray_cluster())
        if address:
            from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

            running.enter_context(
                temporary_settings({PREFECT_API_URL: address.url, PREFECT_API_AUTH_STRING: address.password})
            )
            running.callback(_flush_prefect)
        yield


def _prefect_is_configured() -> bool:
    if "prefect" not in sys.modules:  # importing it takes a second, in which the server could be starting
        return bool(os.environ.get("PREFECT_API_URL"))
    from prefect.settings import get_current_settings

    return bool(get_current_settings().api.url)


def _flush_prefect() -> None:
    """Events and logs still queued when the server stops would be retried, with tracebacks, at exit."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    for worker in (EventsWorker, APILogWorker):
        with suppress(Exception):
            worker.drain_all(timeout=5)


@contextmanager
def ray_cluster() -> Iterator[None]:
    import ray

    if ray.is_initialized():
        yield
        return
    address = os.environ.get("RAY_ADDRESS")
    embedded: dict[str, Any] = {"include_dashboard": False, "object_store_memory": _OBJECT_STORE_BYTES}
    try:
        # "local" keeps Ray from attaching to whatever cluster was last started on this machine.
        ray.init(address or "local", log_to_driver=False, logging_level=logging.ERROR, **({} if address else embedded))
    except ConnectionError as error:
        raise InputError(f"cannot reach the Ray cluster at RAY_ADDRESS={address}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()
