"""Models on Ray: an actor for each in-process model, and one gateway actor in front of them all."""

import os
import sqlite3
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayActorError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from slideseek.configs.errors import InputError
from slideseek.configs.models import CallLimits, ModelSettings
from slideseek.models.gateway import Gateway, Route
from slideseek.models.identity import model_identity
from slideseek.models.interface import ModelError, ModelStopError, Reply, Request

interrupted = threading.Event()  # set in the driver, so that its threads stop waiting for Ray


def fetch(reference: Any) -> Any:
    """Return a remote result, or raise the remote error as itself, without Ray's traceback in its message."""
    while not interrupted.is_set():
        try:
            return ray.get(reference, timeout=1)
        except GetTimeoutError:
            continue
        except RayTaskError as error:
            raise error.cause from error.cause.__cause__
    raise ModelStopError("the run was interrupted")


def use_every_core() -> None:
    """Ray gives an actor one thread, but a model is all the work that there is."""
    import torch

    torch.set_num_threads(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


class _ModelHost:
    def __init__(self, settings: ModelSettings) -> None:
        from slideseek.models.local import LocalModel

        use_every_core()
        self._failure: InputError | None = None
        try:
            self._model = LocalModel(settings)
        except InputError as error:
            self._failure = error

    def sees_images(self) -> bool:
        if self._failure:
            raise self._failure
        return self._model.sees_images

    def complete(self, request: Request) -> Reply:
        return self._model.complete(request)


@dataclass(frozen=True)
class _HostedModel:
    """Found by name: Ray cannot be sure to restart a gateway whose arguments hold an actor's handle."""

    name: str

    @cached_property
    def _actor(self) -> Any:
        return ray.get_actor(self.name)

    def complete(self, request: Request) -> Reply:
        reply: Reply = _call_actor(self._actor.complete.remote(request))
        return reply


@dataclass(frozen=True)
class Models:
    """A handle on the gateway, which any worker may hold."""

    gateway: Any
    text_only: frozenset[str]

    def call(self, name: str, request: Request, scope: str = "") -> Reply:
        reply: Reply = _call_actor(self.gateway.complete.remote(name, request, scope))
        return reply

    def stopped(self) -> str | None:
        reason: str | None = fetch(self.gateway.stopped.remote())
        return reason

    def forget(self, scope: str) -> None:
        with suppress(ModelError, sqlite3.Error):  # replies left behind only take up room
            _call_actor(self.gateway.forget.remote(scope))


def _call_actor(reference: Any) -> Any:
    try:
        return fetch(reference)
    except RayActorError:
        raise ModelError("the model's process died; it may have run out of memory") from None


@contextmanager
def hosted_models(named: dict[str, ModelSettings], limits: CallLimits, replies: Path, callers: int) -> Iterator[Models]:
    """`callers` is the most calls that may wait at once. A model given under several names is loaded once."""
    restarts = {"max_restarts": 3, "max_task_retries": 3, "max_concurrency": callers + 4, "num_cpus": 0}
    keys = {name: settings.api_key() for name, settings in named.items() if settings.base_url}
    prefix = uuid.uuid4().hex
    hosted = {name: f"{prefix}-{model_identity(model)}" for name, model in named.items() if not model.base_url}
    local = {host: named[name] for name, host in hosted.items()}
    gpus = ray.cluster_resources().get("GPU", 0)
    share = 1 / -(-len(local) // gpus) if gpus and local else 0
    host_class: Any = ray.remote(_ModelHost)
    hosts = {
        host: host_class.options(name=host, num_gpus=0 if model.device == "cpu" else share, **restarts).remote(model)
        for host, model in local.items()
    }
    actors = list(hosts.values())
    try:
        routes = {
            name: Route(model, keys.get(name), _HostedModel(hosted[name]) if name in hosted else None)
            for name, model in named.items()
        }
        # On the driver's node, where the reply store's folder is, and where "this machine" means what the user meant.
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        actors.append(ray.remote(Gateway).options(scheduling_strategy=here, **restarts).remote(routes, limits, replies))
        text_only = frozenset(
            name for name, host in hosted.items() if not _call_actor(hosts[host].sees_images.remote())
        )
        yield Models(actors[-1], text_only)
    finally:
        for actor in actors:
            ray.kill(actor)
