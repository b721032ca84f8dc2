"""What each model is called in the tables."""

import re
from pathlib import Path

from slideseek.configs.errors import InputError
from slideseek.configs.evaluation import EvaluateSettings
from slideseek.configs.models import ModelSettings
from slideseek.data_catalog.benchmark_entries import baselines


def named_models(settings: EvaluateSettings) -> dict[str, ModelSettings]:
    if not settings.model:
        raise InputError("give at least one --model")
    named: dict[str, ModelSettings] = {}
    for given in dict.fromkeys(settings.model):
        baseline = None if given in settings.models else baselines().get(given.lower())
        if baseline and not baseline.id:
            raise InputError(
                f"{baseline.title} needs {baseline.needs}. Give it as NAME@BASE_URL, or in the config file"
            )
        model = settings.resolve(baseline.id if baseline and baseline.id else given)
        parts = Path(model.name).parts
        name = (
            given
            if given in settings.models or baseline
            else plain_name(
                "-".join(parts[-2:] if parts[-1] in ("model", "latest") or parts[-1].isdigit() else parts[-1:])
            )
        )
        named[name if name not in named else f"{name}-{len(named) + 1}"] = model
    return named


def plain_name(name: str) -> str:
    return re.sub(r"[^\w.+-]+", "-", name.partition("@http")[0]).strip("-.") or "model"
