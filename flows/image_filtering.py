"""The pathology image filter, on a Ray actor."""

import json
import os
from pathlib import Path
from typing import Any

import ray

from slideseek.configs.curation import ImageFilterSettings
from slideseek.data_catalog.image_folders import images_under
from slideseek.flows.model_actors import fetch, use_every_core
from slideseek.flows.services import ray_cluster
from slideseek.models.identity import digest_of
from slideseek.models.interface import Reply
from slideseek.models.reply_store import ReplyStore
from slideseek.tasks.curation.curator import Curator
from slideseek.tasks.curation.records import LABELLED, chance
from slideseek.tasks.progress import Progress

_MOST_EXAMPLES, _FEWEST_EXAMPLES, _HELD_OUT, _BATCH = 400, 8, 0.25, 16


class _FilterHost:
    def fit(
        self, settings: ImageFilterSettings, pathology: list[str], other: list[str], weights: Path, seed: int
    ) -> None:
        from slideseek.tasks.curation.image_filter import Examples, ImageClassifier

        use_every_core()
        self._classifier = ImageClassifier(settings)
        self._classifier.fit(Examples(pathology, other), weights, seed)

    def judge(self, paths: list[str]) -> list[bool]:
        return self._classifier.is_pathology(paths)


def filter_images(curator: Curator) -> dict[str, float]:
    """Return the held-out precision and recall; nothing when the filter could not be run."""
    settings, seed, notes = curator.settings.image_filter, curator.settings.seed, curator.funnel.notes
    pathology, other = _examples(curator, settings.pathology, LABELLED), _examples(curator, settings.other, ("photos",))
    if (
        not settings.encoder
        or min(sum(map(len, pathology)), sum(map(len, other))) < _FEWEST_EXAMPLES
        or not (pathology[1] and other[1])
    ):
        lack = f"it needs {_FEWEST_EXAMPLES} labelled pathology images and as many photographs to learn from"
        notes["image filter"] = f"not run: {lack if settings.encoder else 'no encoder is set'}"
        return {}
    digests = {path: fact.digest for path, fact in curator.facts.items()}
    key = digest_of(
        settings.encoder, settings.tile_size, settings.steps, seed, [digests[p] for p in pathology[0] + other[0]]
    )
    store = ReplyStore(curator.state / "replies.sqlite")
    paths = list(dict.fromkeys(pathology[1] + other[1] + curator.images(lambda kind: kind not in LABELLED)))
    if fresh := [path for path in paths if not store.get(key, digests[path])]:
        with ray_cluster(), Progress("Judging images", len(fresh)) as progress:
            host_class: Any = ray.remote(_FilterHost)
            host = host_class.options(num_cpus=0, num_gpus=min(1, ray.cluster_resources().get("GPU", 0))).remote()
            progress.advance(0, "fine-tuning the filter")
            fetch(host.fit.remote(settings, pathology[0], other[0], curator.state / f"filter-{key}.safetensors", seed))
            for batch in (fresh[start : start + _BATCH] for start in range(0, len(fresh), _BATCH)):
                for path, verdict in zip(batch, fetch(host.judge.remote(batch)), strict=True):
                    store.put(key, digests[path], Reply(json.dumps(verdict)))
                progress.advance(len(batch))
            ray.kill(host)
    verdicts = {path: json.loads(reply.text) for path in paths if (reply := store.get(key, digests[path]))}
    found, mistaken = (sum(verdicts[path] for path in held_out) for _, held_out in (pathology, other))
    scores = {
        "image_filter_precision": found / max(1, found + mistaken),
        "image_filter_recall": found / len(pathology[1]),
    }
    notes["image filter"] = (
        f"{settings.encoder}; precision {scores['image_filter_precision']:.1%} "
        f"and recall {scores['image_filter_recall']:.1%} "
        f"on {len(pathology[1])} pathology and {len(other[1])} other held-out images"
    )
    curator.reject_by_image(verdicts)
    return scores


def _examples(curator: Curator, folder: Path | None, kinds: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Return images to train on and images held out, which share no group."""
    if folder:
        groups = {
            path: curator.facts[path].digest
            for path in curator.examine(list(map(os.fspath, images_under(folder.absolute()))))
        }
    else:
        groups = {
            i: group
            for kind, group, images in curator.partitions.kept("kind", "group", "images")
            if kind in kinds
            for i in images
        }
    seed = curator.settings.seed
    chosen = sorted(groups, key=lambda path: chance(seed, curator.facts[path].digest))[:_MOST_EXAMPLES]
    names = sorted({groups[path] for path in chosen}, key=lambda group: chance(seed, "filter", group))
    held_out = set(names[: round(len(names) * _HELD_OUT)])
    return [path for path in chosen if groups[path] not in held_out], [
        path for path in chosen if groups[path] in held_out
    ]
