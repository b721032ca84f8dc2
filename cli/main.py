"""The `slideseek` command."""

import gc
import os
import sys

import typer

from slideseek.cli import curate, demo, evaluate, model_commands, operations, region, screen, slides
from slideseek.configs.errors import InputError, SlideSeekError

app = typer.Typer(
    help="Train, evaluate and run pathology copilots on whole-slide images. For research use only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(demo.demo, demo.pipeline, screen.screen, operations.view, region.region, slides.inspect, slides.convert),
    *(curate.curate, curate.audit, model_commands.train, evaluate.evaluate, evaluate.score),
    *(model_commands.ask, model_commands.serve, operations.mcp, operations.doctor),
):
    app.command()(command)
app.command(context_settings={"ignore_unknown_options": True})(operations.schedule)


def main() -> None:
    """Exit with 0 when done, 1 when some item failed or is pending, and 2 for bad usage or input."""
    gc.set_threshold(50_000)  # at the default of 700, the collector scans the libraries many times as they load
    status: object = 0
    try:
        app()
    except SystemExit as ending:
        status = ending.code
    except (SlideSeekError, OSError) as error:
        from slideseek.tasks.progress import tell

        tell(f"Error: {error}")
        status = 2 if isinstance(error, InputError) else 1
    services = sys.modules.get("slideseek.flows.services")
    if services and services.prefect_lost.is_set():
        # At a normal exit, Prefect would spend minutes offering each queued event to the server that has gone.
        sys.stdout.flush()
        os._exit(status if isinstance(status, int) else 1)
    gc.freeze()  # the interpreter would scan them again on its way out
    raise SystemExit(status)
