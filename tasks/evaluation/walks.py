"""What SlideSeek did on a benchmark's slides."""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, pstdev
from typing import Any

import shapely
from shapely.geometry.base import BaseGeometry

from slideseek.data_catalog.benchmark_entries import Item
from slideseek.data_catalog.vocabulary import category_of
from slideseek.tasks.agents.records import Result
from slideseek.tasks.evaluation.scoring import Scored
from slideseek.tasks.evaluation.statistics import wilson
from slideseek.tasks.slides import Box
from slideseek.tasks.slides.outlines import read_outlines
from slideseek.tasks.slides.sampling import share_covered

POWERS = ("high", "medium", "low")
_ON_THE_LESION = 0.25  # the share of a field that the annotation must cover


def annotated_area(annotations: Path | None, bounds: Box) -> BaseGeometry:
    return shapely.union_all(shapely.make_valid(read_outlines(annotations, bounds) if annotations else []))


def outcome_of(result: Result, item: Item) -> dict[str, Any]:
    """Return the parts of a prediction that come from a screening result."""
    diagnosis = result.diagnosis
    walk: dict[str, Any] = {
        power: sum(f.power == power and f.status != "unread" for f in result.fields) for power in POWERS
    }
    walk |= {"status": result.status, "confidence": diagnosis.confidence if diagnosis else None}
    walk["category"] = diagnosis.category if diagnosis else None
    if result.facts and (lesion := annotated_area(item.annotations, result.facts.bounds)).area:
        cited = [f for f in result.fields if diagnosis and f.id in diagnosis.cited and f.power == "high"]
        walk["cited_on_lesion"] = any(share_covered(field.box, lesion) >= _ON_THE_LESION for field in cited)
    response = json.dumps({"primary": diagnosis.primary, "differentials": diagnosis.differentials}) if diagnosis else ""
    return {
        "response": response,
        "error": result.reason if result.status in ("failed", "pending") else None,
        "walk": walk,
    }


def summarise_walks(scored: dict[str, list[Scored]]) -> Iterator[dict[str, Any]]:
    for model, items in scored.items():
        walked = [item for item in items if item.prediction.walk]
        for benchmark, subset in dict.fromkeys(
            (i.prediction.benchmark, s) for i in walked for s in ("all", i.prediction.subset or "all")
        ):
            chosen = [
                i for i in walked if i.prediction.benchmark == benchmark and subset in ("all", i.prediction.subset)
            ]
            walks = [item.prediction.walk for item in chosen]
            totals = [sum(walk[power] for power in POWERS) for walk in walks]
            row: dict[str, Any] = {"model": model, "benchmark": benchmark, "subset": subset, "slides": len(walks)}
            row |= {"fields": round(mean(totals), 1), "fields_sd": round(pstdev(totals), 1)}
            row |= {f"{power}_power": round(mean(walk[power] for walk in walks), 1) for power in POWERS}
            for level in ("high", "low"):
                right = [item.scores["top1"] for item in chosen if item.prediction.walk["confidence"] == level]
                row |= {f"{level}_confidence": len(right), f"{level}_confidence_right": int(sum(right))}
            on_lesion = [walk["cited_on_lesion"] for walk in walks if "cited_on_lesion" in walk]
            malignant = [item.prediction.walk for item in chosen if category_of(item.prediction.answer) == "malignant"]
            missed = [walk["confidence"] == "high" and walk["category"] != "malignant" for walk in malignant]
            row |= _share("right", [item.scores["top1"] == 1 for item in chosen])
            row |= {"annotated": len(on_lesion), **_share("cited_on_lesion", on_lesion)}
            yield row | {"malignant": len(missed), **_share("malignant_missed_confidently", missed)}


def _share(name: str, hits: list[bool]) -> dict[str, float]:
    low, high = wilson(sum(hits), len(hits))
    return {name: sum(hits), f"{name}_ci_low": round(low, 3), f"{name}_ci_high": round(high, 3)}
