"""A Prefect flow that brings its own services, and whose outcome does not depend on Prefect staying up."""

from collections.abc import Callable
from contextvars import ContextVar
from datetime import datetime
from typing import Any, ParamSpec, TypeVar

import httpx
from prefect import Flow, State
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.exceptions import PrefectException

from slideseek.configs.errors import InputError, SlideSeekError
from slideseek.flows.services import prefect_lost, services
from slideseek.tasks.progress import tell

Parameters = ParamSpec("Parameters")
Outcome = TypeVar("Outcome")
_delivered: ContextVar[list[Any] | None] = ContextVar("delivered", default=None)


class FailedItemsError(SlideSeekError):
    """The flow ran to its end, but too many items failed. `outcome` is what it would have returned."""

    def __init__(self, message: str, outcome: Any = None) -> None:
        super().__init__(message)
        self.outcome = outcome


def deliver(outcome: Outcome, failure: str | None = None) -> Outcome:
    """End a flow with this. A `failure` marks the run failed in Prefect, and is raised to the caller."""
    error = FailedItemsError(failure, outcome) if failure else None
    if (box := _delivered.get()) is not None:
        box.append((outcome, error))
    if error:
        raise error
    return outcome


class EmbeddedFlow(Flow[Parameters, Outcome]):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        box: list[Any] = []
        token = _delivered.set(box)
        try:
            with services(with_ray=False):
                return super().__call__(*args, **kwargs)
        except (httpx.HTTPError, PrefectException, RuntimeError) as error:
            if not box:
                if isinstance(error, httpx.HTTPError) or isinstance(error.__cause__, httpx.HTTPError):
                    raise InputError(f"cannot use the Prefect server (see PREFECT_API_URL): {error}") from None
                raise
            prefect_lost.set()
            tell(f"The work is saved, but Prefect could not record its end: {error}")
            outcome, failure = box[-1]
            if failure:
                raise failure from None
            return outcome
        finally:
            _delivered.reset(token)


def embedded_flow(function: Callable[Parameters, Outcome]) -> Flow[Parameters, Outcome]:
    # Settings are validated by the flow itself, which gives clearer messages than Prefect does.
    flow = EmbeddedFlow(function, validate_parameters=False, persist_result=False, cache_result_in_memory=True)
    for register in (flow.on_running, flow.on_completion, flow.on_failure, flow.on_crashed):
        register(_log_if_scheduled)
    return flow


def is_scheduled() -> bool:
    """`prefect.runtime` would ask the server, which may have gone."""
    context = FlowRunContext.get()
    return bool(context and context.flow_run and context.flow_run.deployment_id)


def _log_if_scheduled(flow: Flow[Any, Any], flow_run: FlowRun, state: State[Any]) -> None:
    """No command prints a scheduled run's outcome, and the embedded server has no pages to show it."""
    if flow_run.deployment_id:
        why = (state.message or "").removeprefix("Flow run encountered an exception: ")
        when = f"{datetime.now():%Y-%m-%d %H:%M}"
        tell(f"{when} {flow.name}: {state.type.value.lower()}{f'. {why}' if why else ''}")
