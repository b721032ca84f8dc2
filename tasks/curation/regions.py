"""Labelled fields from annotated whole slides, at several magnifications."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely

from slideseek.data_catalog.source_entries import Source
from slideseek.data_catalog.vocabulary import category_of
from slideseek.tasks.cohort import Entry, read_cohort
from slideseek.tasks.curation.records import Record, short_hash
from slideseek.tasks.files import write_atomically
from slideseek.tasks.progress import Progress
from slideseek.tasks.slides import Box, Slide, SlideError, open_slide, survey
from slideseek.tasks.slides.drawing import encode_jpeg
from slideseek.tasks.slides.outlines import read_annotations
from slideseek.tasks.slides.sampling import points_in, sample_boxes, share_covered, tissue_points

FIELD_PX = 896
_LEAST_SHARE = {"high": 0.4, "medium": 0.12, "low": 0.02}  # of a field that an annotation must cover to label it


def annotated_fields(cohort: Path, source: Source, scratch: Path, seed: int) -> Iterator[Record]:
    scratch.mkdir(parents=True, exist_ok=True)
    entries = read_cohort([cohort])
    normals = {e.context.site: e.diagnosis for e in entries if e.diagnosis and category_of(e.diagnosis) == "normal"}
    for entry in Progress(f"Reading {source.name}", len(entries)).over(entries):
        known = {"group": entry.case or entry.id, "site": entry.context.site or "", "stain": entry.context.stain or ""}
        try:
            with open_slide(entry.slide, entry.mpp, cache=False) as slide:
                rng = np.random.default_rng([seed, int(short_hash(entry.id), 16)])
                for label, box, downsample in _choose(slide, entry, source, normals.get(entry.context.site), rng):
                    path = scratch / f"{short_hash(slide.fingerprint, box, downsample)}.jpg"
                    if not path.exists():
                        write_atomically(
                            path,
                            encode_jpeg(slide.read_field(*box[:2], FIELD_PX, FIELD_PX, downsample=downsample).pixels),
                        )
                    mpp = str(slide.scale.mpp_at(downsample) or "")
                    yield Record(f"{entry.id}, {tuple(box)}", [str(path)], label=label, mpp=mpp, **known)  # type: ignore[arg-type]
        except SlideError as error:
            yield Record(entry.id, stage="readable", reason=f"the slide cannot be read: {error}")


def _choose(
    slide: Slide, entry: Entry, source: Source, usual_normal: str | None, rng: np.random.Generator
) -> Iterator[tuple[str, Box, float]]:
    by_label = defaultdict(list)
    for label, polygon in read_annotations(Path(entry.annotations), slide.bounds) if entry.annotations else []:
        by_label[label or entry.diagnosis or ""].append(shapely.make_valid(polygon))
    areas = {label: shapely.union_all(parts) for label, parts in by_label.items()}
    annotated = shapely.union_all(list(areas.values()))
    # Tissue outside an annotation is unlabelled, unless the whole slide is normal or the user says that it is.
    normal = entry.diagnosis if category_of(entry.diagnosis or "") == "normal" else None
    if source.outside_is_normal and entry.annotations:
        normal = normal or usual_normal or f"Normal {entry.context.site or 'tissue'}"
    grid = survey(slide).grid if normal else None
    for rung, magnification in enumerate(source.magnifications):
        downsample, count = slide.scale.downsample_for(magnification), max(1, source.fields_per_slide >> rung)
        side, least = round(FIELD_PX * downsample), _LEAST_SHARE[slide.scale.power(downsample)]
        for label, area in areas.items():
            if label and area.area:
                inside = points_in(area, rng)

                def near() -> tuple[float, float]:  # off centre, as a lesion is when a walk comes upon it
                    x, y = inside() + rng.uniform(-0.4, 0.4, 2) * side  # noqa: B023
                    return x, y

                boxes = sample_boxes(slide, side, count, near, lambda box: share_covered(box, area) >= least)  # noqa: B023
                yield from ((label, box, downsample) for box in boxes)
        if normal and grid is not None and grid.tissue.any():
            boxes = sample_boxes(
                slide, side, count, tissue_points(grid, rng), lambda box: not share_covered(box, annotated)
            )
            yield from ((normal, box, downsample) for box in boxes)
