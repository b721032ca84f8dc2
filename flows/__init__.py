"""The Prefect flows. Each takes the same settings as its command, and starts any service that it is not given."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from slideseek.flows.environment import prepare_environment

if TYPE_CHECKING:
    from slideseek.flows.curation import curate
    from slideseek.flows.evaluation import evaluate
    from slideseek.flows.scoring import score
    from slideseek.flows.screening import screen
    from slideseek.flows.training import train
    from slideseek.flows.whole_pipeline import pipeline

__all__ = ["curate", "evaluate", "pipeline", "score", "screen", "train"]
_MODULES = {
    "curate": "curation",
    "evaluate": "evaluation",
    "pipeline": "whole_pipeline",
    "score": "scoring",
    "screen": "screening",
    "train": "training",
}

prepare_environment()


def __getattr__(name: str) -> Any:
    """Flows load on first use, so that a Ray worker can import this package without Prefect."""
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
