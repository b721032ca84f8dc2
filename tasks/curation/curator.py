"""The stages of curation, in order, over one set of partitions."""

import hashlib
import io
import shutil
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import chain
from pathlib import Path

from PIL import Image

from slideseek.configs.curation import CurateSettings
from slideseek.configs.errors import InputError
from slideseek.data_catalog.image_folders import images_under
from slideseek.data_catalog.source_entries import Source
from slideseek.models.identity import digest_of
from slideseek.models.pictures import open_rgb
from slideseek.tasks.agents.caller import PROMPTS as SCREENING_PROMPTS
from slideseek.tasks.agents.inspector import blank_glass
from slideseek.tasks.curation.duplicates import reject_duplicates
from slideseek.tasks.curation.identifiers import deidentify_partition
from slideseek.tasks.curation.image_facts import Facts, examine_all
from slideseek.tasks.curation.llm_stages import PROMPTS as LLM_PROMPTS
from slideseek.tasks.curation.loaders import load_source
from slideseek.tasks.curation.records import LABELLED, Partitions, Record, read_partition, run_with_dask
from slideseek.tasks.curation.regions import FIELD_PX
from slideseek.tasks.curation.splits import assign_splits
from slideseek.tasks.curation.synthesis import Synthesis
from slideseek.tasks.files import write_atomically, write_csv
from slideseek.tasks.progress import Progress

MAX_TEXT_LENGTH = 100_000
_HARMLESS_METADATA = {"jfif", "jfif_version", "jfif_unit", "jfif_density", "dpi", "progressive", "progression", "gamma"}


@dataclass
class Funnel:
    """`remaining` counts each source's records after each stage.

    `notes` says how a stage went, or why it did not run.
    """

    remaining: dict[str, dict[str, int]] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    reasons: list[tuple[str, str, str, int]] = field(default_factory=list)  # stage, source, reason, count


class Curator:
    def __init__(self, sources: dict[str, Source], settings: CurateSettings, out: Path, state: Path) -> None:
        self.sources, self.settings, self.out, self.state = sources, settings, out, state
        self.funnel, self._dropped_drafts = Funnel(), list[dict[str, str]]()
        self.facts: dict[str, Facts] = {}
        self._original: dict[str, str] = {}
        shutil.rmtree(state / "partitions", ignore_errors=True)
        loaded: Counter[str] = Counter(dict.fromkeys(sources, 0))

        def counted(record: Record) -> Record:
            loaded[record.source] += 1
            if max(len(record.text), len(record.question)) > MAX_TEXT_LENGTH:
                record.text, record.question = "", ""
                record.reject("readable", f"its text is over the limit of {MAX_TEXT_LENGTH:,} characters")
            return record

        records = chain.from_iterable(
            load_source(source, state / "cut_outs", settings.seed) for source in sources.values()
        )
        self.partitions = Partitions(
            state / "partitions", Progress("Loading", None).over(map(counted, records)), settings.workers
        )
        self.funnel.remaining["loaded"] = dict(loaded)
        if empty := [name for name, count in loaded.items() if not count]:
            raise InputError(f"the source {empty[0]} has no records")
        # Before anything else, so that no identifier reaches a model, the output or the list of rejections.
        changed = sum(self.partitions.map("Removing identifiers", deidentify_partition))
        self.funnel.notes["identifiers"] = f"removed from {changed:,} record(s)"

    def finish_stage(self, stage: str) -> None:
        counts = Counter(source for (source,) in self.partitions.kept("source"))
        self.funnel.remaining[stage] = {name: counts[name] for name in self.sources}
        if empty := [name for name in self.sources if not counts[name]]:
            self.write_rejections()
            reason = next(reason for at, name, reason, _ in self.funnel.reasons if (at, name) == (stage, empty[0]))
            raise InputError(
                f"the stage '{stage}' left nothing of {empty[0]}: mostly, {reason}. See {self.out / 'rejected.csv'}"
            )

    def images(self, wanted: Callable[[str], bool] = lambda kind: True) -> list[str]:
        return list(
            dict.fromkeys(i for kind, images in self.partitions.kept("kind", "images") if wanted(kind) for i in images)
        )

    def examine(self, paths: list[str]) -> list[str]:
        """Return those that can be read."""
        self.facts |= examine_all(
            [p for p in paths if p not in self.facts], self.state / "images.sqlite", self.settings.workers
        )
        return [path for path in paths if not self.facts[path].problem]

    def reject_unreadable(self) -> None:
        self.examine(self.images())

        def judge(records: list[Record]) -> None:
            for record in records:
                if fault := self._fault_of(record):
                    record.reject("readable", fault)

        self.partitions.update("Checking records", judge)
        self.finish_stage("readable")

    def key(self, models: dict[str, str]) -> str:
        """Return a hash of all that decides the data set, once the records are loaded and their images read."""
        settings, filtering = self.settings, self.settings.image_filter
        folders = [*settings.exclude, *filter(None, (filtering.pathology, filtering.other))]
        self.examine([str(image) for folder in folders for image in images_under(folder.absolute())])
        files = [*self.partitions.paths, *(source.prompt for source in self.sources.values() if source.prompt)]
        contents = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]
        chosen = settings.model_dump(mode="json", exclude={"workers", "limits", "allow_remote"})
        prompts = LLM_PROMPTS.sources | SCREENING_PROMPTS.sources
        return digest_of(
            version("slideseek"),
            chosen,
            models,
            prompts,
            self.sources,
            contents,
            [fact.digest for fact in self.facts.values()],
        )

    def _fault_of(self, record: Record) -> str | None:
        least, facts = 1 if record.kind in LABELLED else self.settings.min_side, [self.facts[i] for i in record.images]
        needed = {"questions": ["question", "text"], "photos": []}.get(
            record.kind, ["label" if record.kind in LABELLED else "text"]
        )
        if missing := [name for name in needed if not getattr(record, name).strip()]:
            return f"it has no {missing[0]}"
        if not facts and record.kind != "questions":
            return "it has no image"
        if problem := next((fact.problem for fact in facts if fact.problem), None):
            return f"an image is unreadable: {problem}"
        if record.kind == "documents":  # a logo beside a figure is no reason to lose the figure
            large = [i for i, fact in zip(record.images, facts, strict=True) if min(fact.width, fact.height) >= least]
            record.images = large or record.images
        small = any(min(self.facts[i].width, self.facts[i].height) < least for i in record.images)
        return f"an image is under {least} x {least} px" if small else None

    def reject_duplicates(self) -> None:
        benchmark = self.examine(
            [str(image.absolute()) for folder in self.settings.exclude for image in images_under(folder)]
        )
        if self.settings.exclude and not benchmark:
            raise InputError("the folders to exclude hold no readable image")
        self._original = reject_duplicates(self.partitions, self.facts, benchmark)
        self.finish_stage("duplicates")

    def reject_by_image(self, is_pathology: dict[str, bool]) -> None:
        def judge(records: list[Record]) -> None:
            for record in (record for record in records if record.kind not in LABELLED):
                verdicts = [is_pathology[image] for image in record.images]
                if record.kind == "photos" and any(verdicts):
                    record.reject("image filter", "a guardrail photograph looks like pathology")
                elif record.kind != "photos" and not all(verdicts):
                    record.reject("image filter", "an image is not pathology")

        self.partitions.update("Filtering images", judge)

    def synthesise(self, shards: Path, model: str) -> None:
        settings = self.settings
        assign_splits(self.partitions, self._original, settings)
        stored = self._store_images()

        def rename(records: list[Record]) -> None:
            for record in records:
                record.images = [stored[image] for image in record.images]

        self.partitions.update("Naming images", rename)
        labels = {
            label: (site, category)
            for label, site, category in self.partitions.kept("label", "site", "category")
            if label
        }
        captions = sum(
            len(images) == 1 and kind not in ("photos", "questions")
            for kind, images in self.partitions.kept("kind", "images")
        )
        glass = "images/blank-glass.jpg"
        write_atomically(self.out / glass, blank_glass(FIELD_PX).data)
        synthesis = Synthesis(
            settings, shards, labels, glass, settings.captions / max(1, captions), model, self.sources
        )
        self._dropped_drafts = list(chain.from_iterable(self.partitions.map("Writing samples", synthesis)))
        self.finish_stage("synthesis")

    def _store_images(self) -> dict[str, str]:
        """Images are named by content, since a file's name can identify a patient, and so can its metadata."""
        paths = self.images()

        def store(path: str) -> str:
            digest, is_jpeg = self.facts[path].digest, path.lower().endswith((".jpg", ".jpeg"))
            name = f"images/{digest[:2]}/{digest}.{'jpg' if is_jpeg else 'png'}"
            if not (self.out / name).exists():
                (self.out / name).parent.mkdir(parents=True, exist_ok=True)
                write_atomically(self.out / name, _without_metadata(Path(path), "JPEG" if is_jpeg else "PNG"))
            return name

        (self.out / "images").mkdir(exist_ok=True)
        starts = list(range(0, len(paths), 200))
        names = run_with_dask(
            "Storing images", lambda n: list(map(store, paths[n : n + 200])), starts, "threads", self.settings.workers
        )
        return dict(zip(paths, chain.from_iterable(names), strict=True))

    def write_rejections(self) -> list[dict[str, str]]:
        """Write rejected.csv and count its reasons; return a few rows for each reason."""
        counts: Counter[tuple[str, str, str]] = Counter()
        examples = []

        def noted(row: dict[str, str]) -> dict[str, str]:
            counts[key := (row["stage"], row["source"], row["reason"])] += 1
            if counts[key] <= 6:
                examples.append(row)
            return row

        rejected = (
            {
                "stage": r.stage,
                "source": r.source,
                "origin": r.origin,
                "reason": r.reason,
                "text": r.text or r.label,
                "images": "; ".join(r.images),
            }
            for path in self.partitions.paths
            for r in read_partition(path)
            if r.stage
        )
        drafts = ({"stage": "synthesis", "images": ""} | draft for draft in self._dropped_drafts)
        write_csv(
            self.out / "rejected.csv",
            ("stage", "source", "origin", "reason", "text", "images"),
            map(noted, chain(rejected, drafts)),
        )
        self.funnel.reasons = [(*key, count) for key, count in counts.most_common()]
        return examples


def _without_metadata(path: Path, kind: str) -> bytes:
    with Image.open(path) as file:
        if kind == file.format == "JPEG" and file.info.keys() <= _HARMLESS_METADATA and len(file.applist) <= 1:  # type: ignore[attr-defined]
            return path.read_bytes()
    image, encoded = open_rgb(path), io.BytesIO()
    image.info.clear()
    image.save(encoded, kind, quality=95, subsampling=0, compress_level=3)
    return encoded.getvalue()
