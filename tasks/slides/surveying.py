"""Everything that can be learned about a slide without a model."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from slideseek.configs.errors import InputError
from slideseek.tasks.slides.geometry import Plane
from slideseek.tasks.slides.islands import Region, drop_specks, find_regions
from slideseek.tasks.slides.outlines import rasterise, read_outlines
from slideseek.tasks.slides.overview import Overview, read_overview
from slideseek.tasks.slides.quality import Quality, assess_quality
from slideseek.tasks.slides.scale import HIGH_POWER_MPP
from slideseek.tasks.slides.slide import Slide
from slideseek.tasks.slides.tissue import Detection, detect_tissue, is_dark_field
from slideseek.tasks.slides.tissue_map import TissueMap, build_tissue_map


@dataclass(frozen=True)
class Survey:
    overview: Overview
    mask: Plane  # tissue, in the overview's pixels
    pen: Plane
    regions: list[Region]
    grid: TissueMap
    quality: Quality
    unsuitable: str | None  # why no diagnosis can come from this slide


Mapper = Callable[[Overview], Plane]  # gives a plane of the overview's size


def survey(
    slide: Slide,
    mask: str | os.PathLike[str] | None = None,
    *,
    tissue_from: Mapper | None = None,
    density_from: Mapper | None = None,
) -> Survey:
    """Find a slide's tissue. `mask` is a TRIDENT or QuPath GeoJSON file whose outlines replace the detected ones."""
    outlines = None if mask is None else read_outlines(Path(mask), slide.bounds)
    overview = read_overview(slide)
    unsuitable = None
    if is_dark_field(overview.pixels):
        unsuitable = "not a brightfield slide: it is signal on black, as fluorescence scans are"
        detection = Detection(overview.blank_mask(), overview.blank_mask(), overview.pixels)
    else:
        detection = detect_tissue(overview)
        detected = tissue_from(overview) if tissue_from and outlines is None else detection.tissue
        tissue = drop_specks(detected, overview) if outlines is None else rasterise(outlines, overview)
        if outlines and not tissue.any():
            raise InputError(f"no outline of {mask} lies on the slide; coordinates must be level-0 pixels")
        detection = replace(detection, tissue=tissue)
        if slide.mpp is not None and slide.scale.power(1) != "high":
            unsuitable = (
                f"too coarse to diagnose: scanned at {slide.mpp:.3g} µm/px, "
                f"and high power needs {HIGH_POWER_MPP:g} µm/px or finer"
            )
    nuclei = density_from(overview) if density_from and detection.tissue.any() else None
    grid = build_tissue_map(overview, detection.balanced, detection.tissue, detection.pen, nuclei)
    regions = find_regions(detection.tissue, overview, slide.bounds)
    quality = assess_quality(slide, overview, detection, grid)
    return Survey(overview, detection.tissue, detection.pen, regions, grid, quality, unsuitable)
