"""The part of a survey that agents work from. It is small enough to send to every worker."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from slideseek.configs.drivers import Feature
from slideseek.configs.screening import ScreenSettings
from slideseek.tasks.agents.records import FieldRecord, RegionRecord, SlideFacts
from slideseek.tasks.drivers.interface import View
from slideseek.tasks.drivers.registry import Drivers
from slideseek.tasks.object_storage import is_url, local_copy, remote_version
from slideseek.tasks.slides import Box, Region, Slide, SlideError, TileCache, open_slide, survey
from slideseek.tasks.slides.drawing import encode_jpeg, thumbnail, with_coordinates
from slideseek.tasks.slides.geometry import Plane
from slideseek.tasks.slides.novelty import novelty_map
from slideseek.tasks.slides.scale import Scale
from slideseek.tasks.slides.surveying import Mapper
from slideseek.tasks.slides.tissue_map import TissueMap

SURVEY_MAGNIFICATION = 0.625  # a field coarser than this shows too little to count as a look
_SURVEYED_SHARE = 0.9


@dataclass(frozen=True)
class Source:
    """How a worker opens the slide."""

    slide: str
    mpp: float | None = None
    mask: str | None = None
    version: str | None = None  # of a slide on object storage

    def open(self, settings: ScreenSettings) -> Slide:
        folder, max_gb = settings.cache.folder, settings.cache.max_gb
        cache = TileCache(folder, max_gb) if folder else TileCache(max_gb=max_gb)
        version = (self.version or remote_version(self.slide)) if is_url(self.slide) else None
        path = local_copy(self.slide, version, max_gb) if version else self.slide
        slide = open_slide(path, self.mpp, cache=cache if max_gb else False, icc=settings.icc)
        slide.fingerprint = version or slide.fingerprint  # so that every node's copy counts as the same slide
        return slide

    def mask_file(self, settings: ScreenSettings) -> Path | str | None:
        return (
            local_copy(self.mask, remote_version(self.mask), settings.cache.max_gb)
            if self.mask and is_url(self.mask)
            else self.mask
        )


@dataclass(frozen=True)
class Chart:
    """`regions` and `grid` hold only the tissue under review: inside `scope`, and not `dropped`."""

    facts: SlideFacts
    fingerprint: str
    scale: Scale
    regions: list[Region]
    grid: TissueMap
    thumbnail: bytes
    marked_thumbnail: bytes
    unsuitable: str | None
    field_px: int
    trace: list[dict[str, Any]]  # of the drivers that made it
    scope: Box | None = None
    dropped: tuple[str, ...] = ()

    def narrowed(self, region: tuple[int, int, int, int] | None, dropped: tuple[str, ...] = ()) -> "Chart":
        facts = self.facts
        scope = Box(*region).clip(facts.bounds) if region else None
        if scope and not scope.area:
            raise SlideError(f"the region {region} lies outside the slide, which is {facts.width} x {facts.height} px")
        tissue = self.grid.tissue - self.grid.outside([scope]) if scope else self.grid.tissue.copy()
        for island in self.regions:
            if island.label in dropped:
                tissue[self.grid.touching(island.box)] = 0
        grid = replace(self.grid, tissue=tissue)
        clipped = [replace(island, box=island.box.clip(scope or facts.bounds)) for island in self.regions]
        regions = [island for island in clipped if island.box.area and grid.has_tissue(island.box)]
        return replace(self, regions=regions, grid=grid, scope=scope, dropped=dropped)

    @cached_property
    def interest(self) -> Plane:
        """The prior worth of a look at each cell. Dense and unusual tissue leads, and some is left everywhere."""
        grid = self.grid
        top = float(np.percentile(grid.density[grid.tissue > 0], 98)) if grid.tissue.any() else 1.0
        worth: Plane = 0.15 + np.minimum(grid.density / max(top, 1e-3), 1) ** 2
        return worth if grid.novelty is None else worth + 6 * grid.novelty**2

    @property
    def is_partial(self) -> bool:
        return bool(self.scope or self.dropped)

    @property
    def area(self) -> Box:
        return self.scope or self.facts.bounds

    def field_side(self, magnification: float) -> int:
        return round(self.field_px * self.scale.downsample_for(magnification))

    def field_box(self, x: float, y: float, magnification: float) -> Box:
        """Centre a field on a point, then slide it inside the scan. It is narrowed only where the scan is."""
        side, area = self.field_side(magnification), self.area
        width, height = min(side, area.w), min(side, area.h)
        left = int(np.clip(x - width / 2, area.x, area.right - width))
        return Box(left, int(np.clip(y - height / 2, area.y, area.bottom - height)), width, height)

    def region_at(self, box: Box) -> str:
        return max(self.regions, key=lambda region: region.box.clip(box).area).label

    def surveyed(self, fields: list[FieldRecord]) -> list[RegionRecord]:
        """Return how much of each island these fields have shown."""
        coarsest = self.scale.downsample_for(SURVEY_MAGNIFICATION) * 1.001
        unseen = self.grid.outside(field.box for field in fields if field.seen and field.downsample <= coarsest)
        records = []
        for region in self.regions:
            window = self.grid.touching(region.box)
            share = 1 - float(unseen[window].sum() / max(self.grid.tissue[window].sum(), 1e-9))
            records.append(
                RegionRecord(
                    label=region.label,
                    box=region.box,
                    area_mm2=region.area_mm2,
                    share_seen=round(share, 4),
                    surveyed=share >= _SURVEYED_SHARE,
                )
            )
        return records


def chart_slide(source: Source, settings: ScreenSettings) -> Chart:
    with source.open(settings) as slide:
        drivers = Drivers(settings)

        def mapper(feature: Feature) -> Mapper | None:
            if not drivers.replaces(feature):
                return None
            return lambda overview: drivers.plane(
                feature, View(slide.to_srgb(overview.pixels), overview.box, overview.mpp)
            )

        found = survey(
            slide, source.mask_file(settings), tissue_from=mapper("tissue-mask"), density_from=mapper("cellularity")
        )
        grid = found.grid if found.unsuitable else replace(found.grid, novelty=novelty_map(slide, found.grid))
        facts = SlideFacts(
            width=slide.width,
            height=slide.height,
            bounds=slide.bounds,
            overview=found.overview.box,
            format=slide.format,
            scale_source=slide.scale.source,
            colour=slide.colour,
            quality_flags=found.quality.flags,
            unread=found.overview.unread,
        )
        picture = thumbnail(slide, found, 1024)
    pictures = encode_jpeg(picture), encode_jpeg(with_coordinates(picture, found))
    return Chart(
        facts,
        slide.fingerprint,
        slide.scale,
        found.regions,
        grid,
        *pictures,
        found.unsuitable,
        settings.field_px,
        drivers.trace,
    )
