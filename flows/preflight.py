"""What can be checked of a flow's arguments with no service, so that a slip is refused now and not at night."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from slideseek.configs.base import merged
from slideseek.configs.curation import PAPER_MODELS, CurateSettings
from slideseek.configs.errors import InputError
from slideseek.configs.evaluation import EvaluateSettings
from slideseek.configs.pipeline import PipelineSettings
from slideseek.configs.training import TrainSettings
from slideseek.data_catalog.source_entries import Source
from slideseek.flows.screen_request import ScreenRequest
from slideseek.tasks.curation.sources import resolve_sources
from slideseek.tasks.evaluation.benchmarks import Benchmark, load_benchmark
from slideseek.tasks.evaluation.model_names import named_models

Place = str | Path


def _as_list(given: Place | Sequence[Place]) -> list[str]:
    return [str(one) for one in ([given] if isinstance(given, str | Path) else given)]


def check_curation(
    sources: Place | Sequence[Place], config: Place | None = None, profile: str = "tiny", **settings: Any
) -> tuple[CurateSettings, dict[str, Source]]:
    chosen = CurateSettings.load(config, **settings)
    if profile not in ("tiny", "paper"):
        raise InputError(f"there is no profile {profile}; choose paper or tiny")
    if profile == "paper":
        chosen = CurateSettings.checked(merged(PAPER_MODELS, chosen.model_dump(exclude_unset=True)))
    return chosen, resolve_sources(_as_list(sources))


def check_evaluation(
    benchmarks: Place | Sequence[Place], data: Place | None = None, config: Place | None = None, **settings: Any
) -> tuple[EvaluateSettings, list[Benchmark]]:
    settings |= {"model": [settings["model"]]} if isinstance(settings.get("model"), str) else {}
    chosen, folder = EvaluateSettings.load(config, **settings), Path(data).expanduser() if data else None
    named_models(chosen)
    loaded = [load_benchmark(name, folder, chosen.limit, chosen.seed) for name in _as_list(benchmarks)]
    if len({benchmark.name for benchmark in loaded}) < len(loaded):
        raise InputError("two benchmarks have the same name")
    if any(item.kind == "caption" for benchmark in loaded for item in benchmark.items):
        from slideseek.tasks.evaluation.meteor import meteor_scorer

        meteor_scorer(chosen.wordnet)  # a missing WordNet must not wait until every call is paid for
    return chosen, loaded


def check_pipeline(file: Path) -> PipelineSettings:
    """A slip in the last stage must not wait for the training to end."""
    settings = PipelineSettings.load(file)
    stages: dict[str, Any] = settings.model_dump()
    for stage, needed in (("curate", "sources"), ("evaluate", "benchmarks"), ("screen", "inputs")):
        if not stages[stage].get(needed):
            raise InputError(f"the pipeline's {stage} needs {needed}")
    train, screen, model = stages["train"], stages["screen"], {"model": "trained"}
    with contextlib.chdir(file.absolute().parent):
        TrainSettings.from_profile(train.pop("profile", "tiny"), **train)
        check_curation(**stages["curate"])
        check_evaluation(**stages["evaluate"] | model)
        ScreenRequest.of(screen.pop("inputs"), None, screen | model)
    return settings
