"""Serves a flow as a Prefect deployment with a cron schedule."""

import inspect
import os
from typing import Any

from slideseek import flows
from slideseek.configs.errors import InputError
from slideseek.flows.services import services
from slideseek.tasks.progress import tell


def serve_on_schedule(
    flow_name: str,
    arguments: tuple[Any, ...],
    options: dict[str, Any],
    name: str,
    cron: str,
    timezone: str | None,
    now: bool,
) -> None:
    """Runs until it is stopped. A run that comes due while the last is still going is cancelled."""
    with services(with_ray=False, scheduler=True):
        from prefect.client.orchestration import get_client
        from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
        from prefect.runner import Runner
        from prefect.schedules import Cron
        from prefect.types.entrypoint import EntrypointType
        from pydantic_core import to_jsonable_python
        from tzlocal import get_localzone_name

        flow, zone = getattr(flows, flow_name), timezone or get_localzone_name()
        runner = Runner(name=name, limit=1)
        try:
            deployment = flow.to_deployment(
                name,
                schedule=Cron(cron, timezone=zone),
                parameters=to_jsonable_python(inspect.signature(flow.fn).bind(*arguments, **options).arguments),
                concurrency_limit=ConcurrencyLimitConfig(
                    limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
                ),
                enforce_parameter_schema=False,
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
        except ValueError as error:
            raise InputError(f"bad schedule: {error}") from None
        identifier = runner.add_deployment(deployment)
        if now:
            with get_client(sync_client=True) as client:
                client.create_flow_run_from_deployment(identifier)  # type: ignore[arg-type]
        where = os.environ.get("PREFECT_API_URL") or "an embedded Prefect server"
        tell(f"Serving {flow.name}/{name} at '{cron}' ({zone}) on {where}. Ctrl-C stops it.")
        import asyncio

        asyncio.run(runner.start())
