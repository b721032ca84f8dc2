"""`slideseek train`, `ask` and `serve`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from slideseek.cli.options import MODEL_HELP, AllowRemote, Config, Out

if TYPE_CHECKING:
    from slideseek.configs.models import ModelSettings


def train(
    dataset: Annotated[Path, Argument(help="A curated data set's folder, or LLaVA-style JSON.", exists=True)],
    out: Out,
    profile: Annotated[str, Option(help="tiny or paper.")] = "tiny",
    config: Config = None,
    images: Annotated[Path | None, Option(help="The folder of the JSON's images.  [default: beside it]")] = None,
    devices: Annotated[int | None, Option(help="Ranks on each node.  [default: every GPU, or one CPU rank]")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the data; estimate tokens, memory and time.")] = False,
) -> None:
    """Train PathChat+ in two stages. The same command again resumes."""
    from slideseek.cli.printing import print_table, run_flow, say
    from slideseek.configs.training import TrainSettings
    from slideseek.tasks.dataset import read_manifest

    if dataset.is_dir():
        read_manifest(dataset)
    tflops = TrainSettings.from_profile(profile, config, devices=devices).device_tflops
    summary = run_flow("train", dataset, out, profile, config, images, dry_run, with_ray=False, devices=devices)[0]
    if dry_run:
        counted = ("stage", "samples", "steps", "tokens", "answer_tokens", "trained_parameters")
        rows = (
            [*(f"{getattr(e, n):,}" for n in counted), f"{e.memory_gb:.1f}", f"{e.hours:.2g}"]
            for e in summary.estimates
        )
        print_table([*(name.replace("_", " ").capitalize() for name in counted), "GB a device", "Hours"], rows)
        say(f"Memory and time are estimates, at {tflops:g} TFLOP/s a device.")
    else:
        say(f"{'Up to date' if summary.was_up_to_date else 'Trained'}: {summary.model}")
        say(
            f"Registered as {summary.address}"
            if summary.address
            else "Not registered; run this again when MLflow is up."
        )


def resolve_model(model: str, config: Path | None, allow_remote: bool = False) -> "ModelSettings":
    from slideseek.configs.models import ModelUse
    from slideseek.flows.registry import localised

    return localised(ModelUse.from_any_config(config, allow_remote).resolve(model))


def ask(
    model: Annotated[str, Argument(help=MODEL_HELP)],
    images: Annotated[list[Path] | None, Argument()] = None,
    question: Annotated[str | None, Option("--question", "-q", help="Without one, chat: a question a line.")] = None,
    config: Config = None,
    allow_remote: AllowRemote = False,
) -> None:
    """Ask a model about some images."""
    from slideseek.cli.printing import say
    from slideseek.models.direct import open_model
    from slideseek.models.interface import Message, Request, user
    from slideseek.models.pictures import load_picture
    from slideseek.tasks.progress import tell

    pictures = [load_picture(path) for path in images or []]
    opened = open_model(resolve_model(model, config, allow_remote))
    if question is None and sys.stdin.isatty():
        tell("Type a question and press Enter. Ctrl-D ends the chat.")
    messages: list[Message] = []
    for text in filter(None, map(str.strip, sys.stdin if question is None else [question])):
        messages.append(user(*([] if messages else pictures), text))
        reply = opened.complete(Request(tuple(messages)))
        messages.append(Message("assistant", (reply.text,)))
        say(reply.text)
        if reply.outcome == "cut_off":
            tell("(Cut off at the token limit; raise max_reply_tokens in the config file.)")
        if reply.unfamiliar:
            tell("(The image is unlike this model's training data, so do not rely on the answer.)")


def serve(
    model: Annotated[str, Argument(help="A checkpoint folder, Hugging Face id, models:/ address or configured name.")],
    host: Annotated[str, Option(help="Any address but loopback needs a key in SLIDESEEK_API_KEY.")] = "127.0.0.1",
    port: int = 8000,
    name: Annotated[str | None, Option(help="The name that clients use.  [default: MODEL]")] = None,
    config: Config = None,
) -> None:
    """Serve a model as an OpenAI-compatible endpoint."""
    from slideseek.cli.printing import say
    from slideseek.configs.errors import InputError
    from slideseek.configs.models import is_loopback

    key, settings = os.environ.get("SLIDESEEK_API_KEY") or None, resolve_model(model, config)
    if not (key or is_loopback(host)):
        raise InputError(f"listening on {host} needs a key: put one in SLIDESEEK_API_KEY")
    if settings.base_url:
        raise InputError(f"{model} is an endpoint already")
    from slideseek.models.local import LocalModel
    from slideseek.models.server import create_app
    from slideseek.models.web import listen, run_server

    app = create_app(LocalModel(settings), name or model, key)
    listener, url = listen(host, port)
    say(f"Serving {name or model}@{url}/v1")
    run_server(app, listener)
