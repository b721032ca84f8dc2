"""Checks of this machine and of the services and models that a run will use."""

import importlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

from slideseek.configs.errors import SlideSeekError
from slideseek.configs.home import home_folder
from slideseek.configs.models import ModelUse

_LIBRARIES = (
    "openslide",
    "tifffile",
    "zarr",
    "cv2",
    "ray",
    "prefect",
    "mlflow",
    "openai",
    "torch",
    "torchvision",
    "timm",
)
_LEAST_FREE_GB = 5
_REINSTALL = "Run `make install` in a new environment."


@dataclass(frozen=True)
class Finding:
    subject: str
    state: str  # ok, note or problem
    detail: str


def examine(settings: ModelUse, models: list[str], out: Path | None) -> Iterator[Finding]:
    """A failed check is a problem, unless only some commands need what it is about."""
    checks: list[tuple[str, Callable[[], str], str, str]] = [
        ("Libraries", _libraries, _REINSTALL, "problem"),
        ("OpenSlide", _openslide, "Run `pip install -U openslide-bin`.", "problem"),
        ("Home folder", lambda: _disk(home_folder("cache")), "Free some space, or set SLIDESEEK_HOME.", "problem"),
        ("Devices", _devices, "In-process models and training will use the CPU.", "note"),
        ("DeepSpeed", lambda: version("deepspeed"), f"Only `train` needs it. {_REINSTALL}", "note"),
        ("WordNet", _wordnet, "Only caption benchmarks need it.", "note"),
        ("Prefect", partial(_server, "PREFECT_API_URL", "/health"), "Start it, or unset PREFECT_API_URL.", "problem"),
        (
            "MLflow",
            partial(_server, "MLFLOW_TRACKING_URI", "/health"),
            "Start it, or unset MLFLOW_TRACKING_URI.",
            "problem",
        ),
        ("Ray", _ray, "Start the cluster, or unset RAY_ADDRESS.", "problem"),
    ]
    checks += [("Output folder", partial(_disk, out), "Choose another, or free some space.", "problem")] if out else []
    checks += [
        (name, partial(_model, settings, name), "", "problem") for name in dict.fromkeys([*models, *settings.models])
    ]
    for subject, check, remedy, severity in checks:
        try:
            yield Finding(subject, "ok", check())
        except Exception as error:  # finding out what is broken is the point
            yield Finding(subject, severity, f"{str(error).rstrip('.')}. {remedy}".strip())


def _libraries() -> str:
    for name in _LIBRARIES:
        importlib.import_module(name)
    return ", ".join(f"{name} {version(name)}" for name in ("prefect", "ray", "mlflow", "torch", "transformers"))


def _openslide() -> str:
    import openslide

    if tuple(map(int, openslide.__library_version__.split(".")[:3])) < (4, 0, 1):
        raise SlideSeekError(f"{openslide.__library_version__} has security faults that 4.0.1 mends")
    return openslide.__library_version__


def _disk(folder: Path) -> str:
    existing = next(place for place in (folder.absolute(), *folder.absolute().parents) if place.exists())
    with tempfile.TemporaryFile(dir=existing):
        free = shutil.disk_usage(existing).free / 1e9
    if free < _LEAST_FREE_GB:
        raise SlideSeekError(f"{folder} has only {free:.1f} GB free")
    return f"{folder}, {free:.0f} GB free"


def _devices() -> str:
    import torch

    if not torch.cuda.is_available():
        raise SlideSeekError(f"{os.cpu_count()} CPU cores, and no GPU that torch can use")
    found = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    return ", ".join(f"{gpu.name} ({gpu.total_memory / 1e9:.0f} GB)" for gpu in found)


def _wordnet() -> str:
    from slideseek.tasks.evaluation.meteor import meteor_scorer

    meteor_scorer(None)
    return "found"


def _server(variable: str, health: str) -> str:
    import httpx

    url = os.environ.get(variable, "")
    if url.startswith("http"):
        try:
            httpx.get(url.rstrip("/") + health, timeout=10).raise_for_status()
        except httpx.HTTPError as error:
            raise SlideSeekError(f"{variable} does not answer: {error}") from None
    return f"from {variable}" if url else "embedded"


def _ray() -> str:
    import socket

    host, _, port = os.environ.get("RAY_ADDRESS", "").rpartition(":")
    if host:
        socket.create_connection((host.rpartition("/")[2], int(port)), 10).close()
    return os.environ.get("RAY_ADDRESS", "embedded")


def _model(settings: ModelUse, name: str) -> str:
    from slideseek.flows.registry import localised

    model = localised(settings.resolve(name))
    if model.base_url:
        from slideseek.models.endpoint import EndpointModel

        EndpointModel(model, model.api_key()).check()
        return f"{model.base_url} answers, and refuses neither the key nor the name"
    from transformers import AutoConfig

    from slideseek.models import pathchat  # noqa: F401  (registers its checkpoints)
    from slideseek.models.pretrained import loading

    with loading(model.name):
        return (
            f"a {AutoConfig.from_pretrained(model.name, revision=model.revision).model_type} model, to run in process"
        )
