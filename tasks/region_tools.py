"""Single questions about parts of a slide, without a whole review."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
from PIL import Image, ImageDraw, ImageFont

from slideseek.configs.errors import InputError
from slideseek.configs.models import ModelSettings
from slideseek.configs.screening import ScreenSettings
from slideseek.models.gateway import Call
from slideseek.models.interface import Picture, Request, user
from slideseek.models.structured import UnusableReplyError, usable_text
from slideseek.tasks.agents.caller import PROMPTS, Caller, Ledger
from slideseek.tasks.agents.chart import Chart, Source, chart_slide
from slideseek.tasks.agents.grounding import split_stain_claims
from slideseek.tasks.agents.records import Context
from slideseek.tasks.agents.spots import best_spot
from slideseek.tasks.drivers.interface import View
from slideseek.tasks.drivers.registry import Drivers
from slideseek.tasks.slides import Box, Field
from slideseek.tasks.slides.drawing import encode_jpeg
from slideseek.tasks.slides.islands import outline_of_mask
from slideseek.tasks.slides.outlines import read_outlines
from slideseek.tasks.slides.sampling import outline_of

MAX_PANELS, MAX_SPOTS = 12, 100
_LARGEST_MASK = 0.9
_PANEL_PX, _LABEL_PX = 448, 24
Place = str | tuple[int, int, int, int]  # an island's label, or a level-0 box


@dataclass
class RegionTools:
    """Each method returns plain JSON values. `trace` has an event for each image sent."""

    source: Source
    settings: ScreenSettings
    context: Context = field(default_factory=Context)
    call: Call | None = None
    roles: dict[str, ModelSettings] = field(default_factory=dict)
    trace: list[dict[str, Any]] = field(default_factory=list)

    @cached_property
    def chart(self) -> Chart:
        chart = chart_slide(self.source, self.settings)
        self.trace += chart.trace
        return chart

    @cached_property
    def drivers(self) -> Drivers:
        drivers = Drivers(self.settings)
        drivers.trace = self.trace
        return drivers

    def box_of(self, place: Place) -> Box:
        if isinstance(place, str):
            found = next((region.box for region in self.chart.regions if region.label == place.upper()), None)
            if found is None:
                raise InputError(f"the slide has no island {place}; it has {len(self.chart.regions)}")
            return found
        if not (box := Box(*place).clip(self.chart.facts.bounds)).area:
            raise InputError(
                f"{tuple(place)} lies outside the slide, which is {self.chart.facts.width} "
                f"x {self.chart.facts.height} px"
            )
        return box

    def view(self, place: Place, mpp: float | None = None, side: int | None = None) -> Field:
        """Return a box in one image, as closely as fits. A scale that does not fit is refused, never squashed."""
        box, side, scale = self.box_of(place), side or self.settings.field_px, self.chart.scale
        fitting = max(1.0, max(box.w, box.h) / side)
        if mpp is not None and (scale.mpp is None or max(1.0, mpp / scale.mpp) < fitting / 1.001):
            raise InputError(
                f"the box fits one image only at {scale.describe(fitting)}; give a smaller box, or review it, "
                f"which tiles it"
            )
        downsample = max(fitting, mpp / scale.mpp) if mpp and scale.mpp else fitting
        with self.source.open(self.settings) as slide:
            size = (max(1, round(length / downsample)) for length in (box.w, box.h * scale.aspect))
            return slide.read_field(box.x, box.y, *size, downsample=downsample)

    def analyze(self, question: str, place: Place, mpp: float | None = None) -> dict[str, Any]:
        seen = self.view(place, mpp)
        prompt = PROMPTS.render(
            "region", context=self.context, views=[self.chart.scale.describe(seen.downsample)], question=question
        )
        return self._ask(View(seen.pixels, seen.box, seen.mpp, prompt), [{"box": list(seen.box), "mpp": seen.mpp}])

    def montage(self, question: str, places: list[Place]) -> dict[str, Any]:
        """Several regions in one image and one call, each labelled with its number and scale."""
        if not 2 <= len(places) <= MAX_PANELS:
            raise InputError(f"a montage takes 2 to {MAX_PANELS} regions")
        panels, columns = [self.view(place, side=_PANEL_PX) for place in places], math.ceil(math.sqrt(len(places)))
        scales = [self.chart.scale.describe(panel.downsample) for panel in panels]
        step = (_PANEL_PX + 4, _PANEL_PX + _LABEL_PX + 4)
        sheet = Image.new("RGB", (columns * step[0], math.ceil(len(panels) / columns) * step[1]), "black")
        for number, (panel, scale) in enumerate(zip(panels, scales, strict=True)):
            x, y = number % columns * step[0] + 2, number // columns * step[1]
            sheet.paste(Image.fromarray(panel.pixels), (x, y + _LABEL_PX))
            ImageDraw.Draw(sheet).text(
                (x + 4, y + 2), f"{number + 1}: {scale.replace('µ', 'u')}", "white", ImageFont.load_default(18)
            )
        prompt = PROMPTS.render("region", context=self.context, views=scales, question=question)
        shown = [{"box": list(panel.box), "mpp": panel.mpp} for panel in panels]
        return self._ask(View(np.asarray(sheet), self.chart.facts.bounds, None, prompt), shown)

    def _ask(self, view: View, shown: list[dict[str, Any]]) -> dict[str, Any]:
        answer: dict[str, Any] = {
            "shown": shown,
            "note": "This is about the regions shown only; it is no negative for the slide.",
        }
        if self.chart.unsuitable:
            answer["warning"] = self.chart.unsuitable
        if self.drivers.replaces("analyze"):
            text = str(self.drivers.run("analyze", view))
        elif self.call and "model" in self.roles:
            caller = Caller(self.call, self.roles, "", Ledger(self.settings.max_tokens, trace=self.trace))
            reply = caller.ask(
                "model", "region", Request((user(Picture(encode_jpeg(view.pixels), {"regions": shown}), view.prompt),))
            )
            try:
                if reply.unfamiliar:
                    raise UnusableReplyError("is withheld, as the tissue is unlike its training data")
                text = usable_text(reply)
            except UnusableReplyError as error:
                return answer | {"answer": None, "problem": f"not assessable: the model's reply {error}"}
        else:
            raise InputError("this needs a model, or a driver for analyze")
        return answer | dict(zip(("answer", "flagged"), split_stain_claims(text, self.context.stain), strict=True))

    def coverage(self, annotation: Path | Place) -> dict[str, Any]:
        """How much of a GeoJSON annotation or a box is tissue, and how much of the slide's tissue it holds."""
        parts = (
            read_outlines(annotation, self.chart.facts.bounds)
            if isinstance(annotation, Path)
            else [outline_of(self.box_of(annotation))]
        )
        area = shapely.union_all(shapely.make_valid(parts))
        if not area.area:
            raise InputError(f"{annotation} has no outline with an area")
        outlines, mpp = [region.outline for region in self.chart.regions], self.chart.scale.mpp
        inside = float(sum(outline.intersection(area).area for outline in outlines))
        return {
            "tissue_share_of_annotation": round(inside / area.area, 4),
            "share_of_slide_tissue": round(inside / max(1.0, sum(outline.area for outline in outlines)), 4),
            "tissue_mm2": round(inside * mpp**2 / 1e6, 4) if mpp else "scale unknown",
        }

    def segment(
        self, x: int, y: int, magnification: float = 5, driver: str | None = None, prompt: str = ""
    ) -> dict[str, Any]:
        """Outline the object at a level-0 point, within one field around it."""
        self.box_of((x, y, 1, 1))
        if not magnification > 0.1:
            raise InputError("the magnification must be above 0.1")
        seen = self.view(self.chart.field_box(x, y, magnification))
        height, width = seen.pixels.shape[:2]
        point = (
            min(width - 1, (x - seen.box.x) * width // seen.box.w),
            min(height - 1, (y - seen.box.y) * height // seen.box.h),
        )
        mask = self.drivers.plane("segment", View(seen.pixels, seen.box, seen.mpp, prompt, point), driver)
        share = cv2.countNonZero(mask) / mask.size
        if not 0 < share <= _LARGEST_MASK:
            reason = f"it covers {share:.0%} of the field; try a lower magnification" if share else "it is empty"
            return {"outline": None, "problem": f"the mask was rejected: {reason}"}
        outline = outline_of_mask(mask, seen.box, seen.downsample)
        area = round(share * mask.size * seen.mpp**2 / 1e6, 5) if seen.mpp else "scale unknown"
        return {
            "outline": shapely.geometry.mapping(outline),
            "box": list(Box.from_edges(*outline.bounds)),
            "area_mm2": area,
        }

    def densest(self, count: int = 5, place: Place | None = None, magnification: float = 20) -> list[dict[str, Any]]:
        """The fields with the most nuclei, which do not overlap much."""
        chart, spots = self.chart, list[dict[str, Any]]()
        inside, left = self.box_of(place) if place else chart.area, chart.grid.tissue.copy()
        while len(spots) < min(count, MAX_SPOTS) and (
            spot := best_spot(chart, left, chart.grid.density, inside, magnification)
        ):
            box = chart.field_box(*spot, magnification)
            left[chart.grid.touching(box)] = 0
            spots.append(
                {"box": list(box), "region": chart.region_at(box), "density": round(chart.grid.mean_density(box), 3)}
            )
        return spots
