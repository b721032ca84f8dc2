"""The data set's manifest, LLaVA export, data card and audit sample."""

import hashlib
import heapq
import json
import shutil
from collections import Counter, defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any

from PIL import Image

from slideseek.models.pictures import UnreadableImageError, open_rgb, picture_of_image
from slideseek.tasks.curation.audit import write_audit_sheet
from slideseek.tasks.curation.curator import Curator
from slideseek.tasks.curation.records import chance
from slideseek.tasks.dataset import FORMAT_VERSION, MANIFEST, read_manifest, read_shards, to_llava
from slideseek.tasks.files import temporary_name, write_atomically
from slideseek.tasks.reports.pages import Pages
from slideseek.tasks.reports.plots import count_bars

_PAGES = Pages(__file__)
_PLOTTED = {"site": "Site", "stain": "Stain", "category": "Disease category", "format": "Format"}


def publish(curator: Curator, staged: Path, key: str) -> dict[str, Any]:
    """Each version keeps its own shards and manifest under `data`. The manifest at the top is written last."""
    out, digest = curator.out, hashlib.sha256()
    for shard in sorted(staged.iterdir()):
        digest.update(shard.read_bytes())
    version = digest.hexdigest()[:16]
    folder = out / "data" / version
    folder.parent.mkdir(exist_ok=True)
    folder.mkdir(exist_ok=True)
    for shard in staged.iterdir():
        shard.replace(folder / shard.name)
    shutil.rmtree(staged, ignore_errors=True)
    shards = [str(shard.relative_to(out)) for shard in sorted(folder.glob("*.parquet"))]
    counts, audit = _export(out, shards, curator.settings.audit_size, curator.settings.seed)
    rejected = curator.write_rejections()
    manifest = {
        "format_version": FORMAT_VERSION,
        "version": version,
        "key": key,
        "shards": shards,
        "counts": {name: dict(counter.most_common()) for name, counter in counts.items()},
        "funnel": asdict(curator.funnel),
        "sources": {name: {"kind": source.kind, "licence": source.licence} for name, source in curator.sources.items()},
        "seed": curator.settings.seed,
    }
    count_bars(out / "composition.png", {title: counts[name] for name, title in _PLOTTED.items()}, "Samples")
    sheet = write_audit_sheet(out, version, audit)
    _PAGES.write(out / "audit.html", "audit.html", samples=audit, sheet=sheet.name, version=version)
    _PAGES.write(out / "card.html", "card.html", manifest=manifest, rejected=rejected, preview=_preview)
    for place in (folder, out):
        write_atomically(place / MANIFEST, json.dumps(manifest, indent=1).encode())
    return read_manifest(out)


def _export(
    out: Path, shards: list[str], audit_size: int, seed: int
) -> tuple[dict[str, Counter[str]], list[dict[str, Any]]]:
    """One pass writes llava.json, counts the samples, and draws the audit sample."""
    counts: dict[str, Counter[str]] = {name: Counter() for name in (*_PLOTTED, "split", "source", "totals")}
    drawn: dict[str, list[tuple[float, str, dict[str, Any]]]] = defaultdict(list)
    images, export = set(), temporary_name(out / "llava.json")
    with export.open("w", encoding="utf-8") as file:
        file.write("[")
        for number, record in enumerate(read_shards(out, shards)):
            file.write(f"{',' * bool(number)}\n{json.dumps(to_llava(record), ensure_ascii=False)}")
            for name in (*_PLOTTED, "split", "source"):
                counts[name][record[name] or "not stated"] += 1
            counts["totals"].update(samples=1, turns=len(record["turns"]) // 2, captions=int(record["caption"]))
            images.update(record["images"])
            heap = drawn[record["source"]]
            (heapq.heappush if len(heap) < audit_size else heapq.heappushpop)(
                heap, (chance(seed, record["id"]), record["id"], record)
            )
        file.write("\n]\n")
    export.replace(out / "llava.json")
    counts["totals"]["images"] = len(images)
    return counts, [record for heap in drawn.values() for *_, record in sorted(heap)]


def _preview(path: str) -> bytes | None:
    try:
        image = open_rgb(Path(path))
    except UnreadableImageError:
        return None
    image.thumbnail((140, 140), Image.Resampling.BILINEAR)
    return picture_of_image(image).data
