"""The one door through which a run's model calls pass, so that its limits hold over all workers."""

import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

from slideseek.configs.models import CallLimits, ModelSettings
from slideseek.models.identity import model_identity
from slideseek.models.interface import Model, ModelError, ModelStopError, Reply, Request
from slideseek.models.reply_store import ReplyStore

Call = Callable[[str, Request, str], Reply]  # Gateway.complete, wherever the gateway runs


@dataclass(frozen=True)
class Route:
    """A model behind the gateway: an endpoint with its key, or one that is already loaded somewhere."""

    settings: ModelSettings
    api_key: str | None = None
    loaded: Model | None = None


class _Pace:
    """Concurrency and request rate at one endpoint."""

    def __init__(self, limits: CallLimits) -> None:
        self.slots = threading.BoundedSemaphore(limits.concurrency)
        self._interval = 60 / limits.requests_per_minute if limits.requests_per_minute else 0.0
        self._lock, self._next = threading.Lock(), 0.0

    def wait_for_turn(self) -> None:
        with self._lock:
            turn = max(time.monotonic(), self._next)
            self._next = turn + self._interval
        time.sleep(max(0.0, turn - time.monotonic()))


class Gateway:
    def __init__(self, routes: dict[str, Route], limits: CallLimits, replies: Path) -> None:
        self._routes, self._limits, self._store = routes, limits, ReplyStore(replies)
        self._identities = {name: model_identity(route.settings) for name, route in routes.items()}
        self._paces: dict[str | None, _Pace] = defaultdict(lambda: _Pace(limits))
        self._ledger = threading.Condition()
        self._in_flight: dict[tuple[str, str], Future[Reply]] = {}
        self._spent = self._promised = 0.0
        self._stopped: str | None = None
        self._models = {name: route.loaded or self._connect(route) for name, route in routes.items()}

    def _connect(self, route: Route) -> Model:
        from slideseek.models.endpoint import EndpointModel  # openai takes 0.5 s to import

        pace = self._paces[route.settings.base_url]

        def before_attempt() -> None:
            pace.wait_for_turn()
            self._refuse_if_stopped()

        model = EndpointModel(route.settings, route.api_key, before_attempt)
        try:
            model.check()
        except ModelStopError as error:
            self._stopped = str(error)
        return model

    def stopped(self) -> str | None:
        """Return why no more calls are made, if that is so."""
        return self._stopped

    def forget(self, scope: str) -> None:
        self._store.drop(scope)

    def complete(self, name: str, request: Request, scope: str = "") -> Reply:
        """An identical request in the same scope is answered from the store. Errors are never stored."""
        key = f"{self._identities[name]}:{request.digest()}"
        with self._ledger:
            if stored := self._store.get(scope, key):
                return stored
            mine: Future[Reply] = Future()
            first = self._in_flight.setdefault((scope, key), mine)
        if first is not mine:
            return first.result()
        try:
            reply = self._call(name, request)
            self._store.put(scope, key, reply)
            mine.set_result(reply)
        except sqlite3.Error as error:
            self._stopped = f"replies cannot be saved: {error}"
            mine.set_exception(ModelStopError(self._stopped))
        except Exception as error:
            mine.set_exception(error)
        finally:
            with self._ledger:
                del self._in_flight[scope, key]
        return mine.result()

    def _call(self, name: str, request: Request) -> Reply:
        settings = self._routes[name].settings
        if len(request.pictures) > settings.max_images:
            raise ModelError(
                f"{settings.label} takes {settings.max_images} images, and was to get {len(request.pictures)}"
            )
        if not settings.base_url:
            self._refuse_if_stopped()
            return self._models[name].complete(request)
        at_most = (
            request.estimated_prompt_tokens() * settings.input_price
            + (request.max_tokens or settings.reply_cap) * settings.output_price
        ) / 1e6
        with self._paces[settings.base_url].slots:
            self._promise(at_most)
            cost = 0.0
            try:
                reply = self._models[name].complete(request)
                cost = reply.cost
                return reply
            except ModelStopError as error:
                self._stopped = str(error)
                raise
            finally:
                with self._ledger:
                    self._spent += cost
                    self._promised -= at_most
                    self._ledger.notify_all()

    def _promise(self, cost: float) -> None:
        """Wait until the call fits the spend limit even if every call in flight costs its most."""
        limit = self._limits.spend or float("inf")
        with self._ledger:
            while self._spent + self._promised + cost > limit:
                if self._spent + cost > limit:
                    self._stopped = f"the spend limit of {limit:g} is reached: {self._spent:.4g} spent"
                self._refuse_if_stopped()
                self._ledger.wait(1)
            self._promised += cost

    def _refuse_if_stopped(self) -> None:
        if self._stopped:
            raise ModelStopError(self._stopped)
