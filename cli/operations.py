"""`slideseek schedule`, `doctor`, `view` and `mcp`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Context, Exit, Option

from slideseek.cli.options import MODEL_HELP, AllowRemote, Config

_SCHEDULABLE = ("screen", "train", "evaluate", "curate", "pipeline")
_SETTLE_S = 60


def schedule(
    context: Context,
    command: Annotated[list[str], Argument(help="A whole screen, train, evaluate, curate or pipeline command.")],
    cron: Annotated[str, Option(help="When to run.")] = "0 22 * * *",
    timezone: Annotated[str | None, Option(help="Such as Europe/Prague.  [default: this machine's]")] = None,
    name: Annotated[str, Option(help="The deployment's name in Prefect.")] = "nightly",
    now: Annotated[bool, Option("--now", help="Also run once straight away.")] = False,
) -> None:
    """Run a command on a schedule, as in: schedule --cron '0 22 * * *' screen SLIDES --out DIR"""
    from slideseek.cli.printing import flow_runner
    from slideseek.configs.screening import ScreenSettings
    from slideseek.flows.scheduling import serve_on_schedule

    def serve_instead(flow: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        if flow == "screen" and "settle_s" not in ScreenSettings.load(arguments[2], **options).model_fields_set:
            options["settle_s"] = _SETTLE_S
        serve_on_schedule(flow, arguments, options, name, cron, timezone, now)
        raise Exit

    if command[0] not in _SCHEDULABLE:
        raise BadParameter(f"the command must be one of {', '.join(_SCHEDULABLE)}")
    flow_runner.set(serve_instead)
    context.find_root().command.main(command, "slideseek schedule")


def doctor(
    model: Annotated[
        list[str] | None, Option(help="A MODEL to check, besides those in the config file. May repeat.")
    ] = None,
    out: Annotated[Path | None, Option(help="An output folder to check.")] = None,
    config: Config = None,
    allow_remote: AllowRemote = False,
) -> None:
    """Check libraries, disk, devices, services, models and endpoints."""
    from slideseek.cli.printing import say
    from slideseek.configs.base import read_yaml
    from slideseek.configs.models import ModelUse
    from slideseek.flows.doctor import examine

    named = [read_yaml(config).get(role) for role in ("model", "supervisor", "explorer", "writer")] if config else []
    states = set()
    for finding in examine(
        ModelUse.from_any_config(config, allow_remote), [*(model or []), *(n for n in named if isinstance(n, str))], out
    ):
        states.add(finding.state)
        say(f"{finding.state:<8}{finding.subject}: {finding.detail}")
    raise Exit(int("problem" in states))


def view(run: Annotated[Path, Argument(help="A folder that `screen` wrote.")], port: int = 8765) -> None:
    """Browse a run in a zoomable viewer, and give verdicts."""
    from slideseek.cli.printing import say
    from slideseek.flows.tracking import Run
    from slideseek.models.web import listen, run_server
    from slideseek.tasks.viewer.app import create_app

    record = Run("reviewers' verdicts")
    app = create_app(run, lambda verdict: record.artifact(run / "verdicts.jsonl"))
    listener, url = listen("127.0.0.1", port)
    say(f"Viewer: {url}")
    try:
        run_server(app, listener)
    finally:
        record.close("FINISHED", only_if_used=True)


def mcp(
    folders: Annotated[list[Path], Argument(help="The only folders that it may read.", exists=True, file_okay=False)],
    model: Annotated[str | None, Option(help=MODEL_HELP)] = None,
    out: Annotated[Path | None, Option(help="For reviews and the trace.  [default: under SLIDESEEK_HOME]")] = None,
    config: Config = None,
    allow_remote: AllowRemote = False,
) -> None:
    """Offer the slide operations to an agent, as an MCP server on standard input and output."""
    from slideseek.configs.screening import ScreenSettings
    from slideseek.flows.local_session import LocalSession
    from slideseek.flows.mcp_server import create_server

    settings = ScreenSettings.load(config, model=model, allow_remote=allow_remote or None)
    create_server(folders, LocalSession(settings, out)).run()
