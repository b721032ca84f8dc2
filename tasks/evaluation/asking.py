"""Puts one item to one model."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from slideseek.configs.errors import SlideSeekError
from slideseek.data_catalog.benchmark_entries import Item
from slideseek.models.gateway import Call
from slideseek.models.identity import digest_of
from slideseek.models.interface import Picture, Request, user
from slideseek.models.pictures import load_picture
from slideseek.models.structured import strict_schema
from slideseek.tasks.agents.differential import DifferentialReply, differential_message
from slideseek.tasks.agents.records import Context
from slideseek.tasks.agents.review import MAX_KEY_FIELDS
from slideseek.tasks.evaluation.predictions import Prediction
from slideseek.tasks.evaluation.walks import annotated_area
from slideseek.tasks.slides import open_slide, survey
from slideseek.tasks.slides.drawing import encode_jpeg, thumbnail
from slideseek.tasks.slides.sampling import points_in, sample_boxes, tissue_points

Showing = Literal["images", "no-image", "thumbnail"]
_FIELD_PX = 896


def prediction_for(benchmark: str, item: Item, **outcome: Any) -> Prediction:
    kept = {
        name: getattr(item, name)
        for name in ("id", "kind", "options", "answer", "subset", "pools", "group", "question")
    }
    return Prediction(
        benchmark=benchmark, site=item.context.get("site"), images=tuple(map(str, item.images)), **kept, **outcome
    )


def ask_item(call: Call, benchmark: str, item: Item, showing: Showing, seed: int) -> Prediction:
    try:
        views = (
            []
            if showing == "no-image"
            else list(_slide_views(item, showing, seed) if item.slide else _image_views(item))
        )
        if item.kind == "differential":
            request = Request(
                (differential_message(Context(**item.context), views),), schema=strict_schema(DifferentialReply)
            )
        else:
            request = Request((user(*(picture for _, picture in views), item.question),))
        reply = call("model", request, "")
    except SlideSeekError as error:
        return prediction_for(benchmark, item, response=None, error=str(error))
    return prediction_for(benchmark, item, response=reply.text)


def _image_views(item: Item) -> Iterator[tuple[str, Picture]]:
    return (("scale unknown", load_picture(image)) for image in item.images)


def _slide_views(item: Item, showing: Showing, seed: int) -> Iterator[tuple[str, Picture]]:
    """Ten fields at 20x from the annotation, or from any tissue where there is none.

    A question also gets the thumbnail.
    """
    assert item.slide
    with open_slide(item.slide, item.mpp, cache=False) as slide:
        found, count = survey(slide), MAX_KEY_FIELDS
        if showing == "thumbnail" or item.kind == "choice":
            pixels, count = thumbnail(slide, found, _FIELD_PX), count - 1
            yield slide.scale.describe(found.overview.box.w / pixels.shape[1]), Picture(encode_jpeg(pixels))
        if showing == "thumbnail":
            return
        rng, lesion = (
            np.random.default_rng([seed, int(digest_of(item.id)[:8], 16)]),
            annotated_area(item.annotations, slide.bounds),
        )
        centre, downsample = (
            points_in(lesion, rng) if lesion.area else tissue_points(found.grid, rng),
            slide.scale.downsample_for(20),
        )
        for box in sample_boxes(slide, round(_FIELD_PX * downsample), count, centre, lambda box: True):
            field = slide.read_field(box.x, box.y, _FIELD_PX, _FIELD_PX, downsample=downsample)
            yield slide.scale.describe(downsample), Picture(encode_jpeg(field.pixels))
