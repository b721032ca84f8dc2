"""The curation flow."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from slideseek.flows.fan_out import as_task
from slideseek.flows.image_filtering import filter_images
from slideseek.flows.launch import deliver, embedded_flow
from slideseek.flows.model_actors import hosted_models
from slideseek.flows.preflight import check_curation
from slideseek.flows.registry import localised
from slideseek.flows.services import ray_cluster
from slideseek.flows.tracking import tracked
from slideseek.models.identity import model_identity
from slideseek.tasks.curation.curator import Curator
from slideseek.tasks.curation.llm_stages import FREE_TEXT, PROMPTS, LLMStages
from slideseek.tasks.curation.publishing import publish
from slideseek.tasks.dataset import MANIFEST, is_whole, read_manifest
from slideseek.tasks.files import temporary_name
from slideseek.tasks.progress import tell
from slideseek.tasks.reports.folder import locked_output


@embedded_flow
def curate(
    sources: str | Path | Sequence[str | Path],
    out: str | Path,
    config: str | Path | None = None,
    profile: str = "tiny",
    **settings: Any,
) -> dict[str, Any]:
    """Curate sources into an instruction set, and return its manifest."""
    chosen, described = check_curation(sources, config, profile, **settings)
    root = Path(out).expanduser().absolute()
    named = {"filter": chosen.model, "synthesis": chosen.synthesis_model or chosen.model}
    models = {role: localised(chosen.resolve(name)) for role, name in named.items() if name}
    with locked_output(root) as state, tracked("curate", chosen) as run:
        curator = as_task("load", lambda: Curator(described, chosen, root, state))
        as_task("readable", curator.reject_unreadable)
        key = curator.key({role: model_identity(model) for role, model in models.items()})
        if (root / MANIFEST).exists() and (earlier := read_manifest(root)).get("key") == key and is_whole(root):
            tell("The data set is up to date.")
            return deliver(earlier)
        as_task("duplicates", curator.reject_duplicates)
        run.metrics(as_task("image-filter", lambda: filter_images(curator)))
        curator.finish_stage("image filter")
        as_task("llm-stages", lambda: _ask_llms(curator, models))
        staged = temporary_name(state / "shards")
        staged.mkdir()
        as_task(
            "synthesis", lambda: curator.synthesise(staged, models["synthesis"].name if "synthesis" in models else "")
        )
        manifest = as_task("publish", lambda: publish(curator, staged, key))
        run.parameters({"dataset_version": manifest["version"]})
        run.metrics(
            manifest["counts"]["totals"] | {f"after {s}": sum(n.values()) for s, n in curator.funnel.remaining.items()}
        )
        run.artifact(PROMPTS.folder, "prompts")
        run.artifact(root / "data" / manifest["version"], "data")
        for name in (
            "card.html",
            "composition.png",
            "audit.html",
            f"audit-{manifest['version']}.csv",
            "rejected.csv",
            "llava.json",
        ):
            run.artifact(root / name)
        return deliver(manifest)


def _ask_llms(curator: Curator, models: dict[str, Any]) -> None:
    notes, limits = curator.funnel.notes, curator.settings.limits
    has_text = any(source.kind in FREE_TEXT for source in curator.sources.values())
    lack = "no model was given" if has_text else "no source has free text"
    notes["text filter"], notes["LLM synthesis"] = (f"not run: {lack}",) * 2
    if not (models and has_text):
        return curator.finish_stage("text filter")
    width = 2 * limits.concurrency
    with ray_cluster(), hosted_models(models, limits, curator.state / "replies.sqlite", width) as hosted:
        stages = LLMStages(hosted.call, models, width)
        if "filter" in models:
            right, total = stages.check_filter()
            notes["text filter"] = (
                f"{models['filter'].name}; right on {right} of {total} model-labelled example captions"
            )
            curator.partitions.update("Text filter", stages.filter_text)
        curator.finish_stage("text filter")
        curator.partitions.update("Synthesis", partial(stages.draft, curator.sources))
        notes["LLM synthesis"] = models["synthesis"].name
