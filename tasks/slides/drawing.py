"""Pictures of a survey: a thumbnail with coordinates for agents, and an overlay for people."""

import cv2
import numpy as np
import simplejpeg
from PIL import Image, ImageDraw, ImageFont

from slideseek.tasks.slides.geometry import Pixels
from slideseek.tasks.slides.slide import Slide
from slideseek.tasks.slides.surveying import Survey
from slideseek.tasks.slides.tissue_map import TissueMap

_MARGIN_LEFT, _MARGIN_TOP, _MARGIN = 56, 22, 26
_BOX_COLOUR, _OUTLINE_COLOUR, _PEN_COLOUR, _UNREAD_COLOUR = (0, 70, 200), (0, 170, 0), (255, 140, 0), (128, 128, 128)
_MAX_LABELS = 120


def encode_jpeg(pixels: Pixels) -> bytes:
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality=90, colorsubsampling="420"))


def thumbnail(slide: Slide, found: Survey, side: int) -> Pixels:
    """Return the overview at most `side` pixels long, with damaged areas in grey so that they cannot pass for glass."""
    overview = found.overview
    factor = min(1.0, side / max(overview.pixels.shape))
    size = [max(1, round(length * factor)) for length in overview.pixels.shape[1::-1]]
    pixels = slide.to_srgb(cv2.resize(overview.pixels, size, interpolation=cv2.INTER_AREA))
    for box in overview.unread:
        part = box._replace(x=box.x - overview.box.x, y=box.y - overview.box.y).scaled(factor / overview.downsample)
        pixels[part.y : part.bottom, part.x : part.right] = _UNREAD_COLOUR
    return pixels


def with_coordinates(pixels: Pixels, found: Survey) -> Pixels:
    """Add axes in level-0 pixels, and each region's box and label, to a thumbnail."""
    area, font = found.overview.box, ImageFont.load_default(13)
    height, width = pixels.shape[:2]
    image = Image.new("RGB", (width + _MARGIN_LEFT + _MARGIN, height + _MARGIN_TOP + _MARGIN // 2), "white")
    image.paste(Image.fromarray(pixels), (_MARGIN_LEFT, _MARGIN_TOP))
    draw = ImageDraw.Draw(image)

    def place(x: float, y: float) -> tuple[float, float]:
        return _MARGIN_LEFT + (x - area.x) * width / area.w, _MARGIN_TOP + (y - area.y) * height / area.h

    draw.rectangle([place(area.x, area.y), place(area.right, area.bottom)], outline="grey")
    for x in _ticks(area.x, area.right, width // 90):
        left, top = place(x, area.y)
        draw.line([(left, top - 5), (left, top)], "black")
        draw.text((left, top - 7), str(x), "black", font, anchor="ms")
    for y in _ticks(area.y, area.bottom, height // 70):
        left, top = place(area.x, y)
        draw.line([(left - 5, top), (left, top)], "black")
        draw.text((left - 7, top), str(y), "black", font, anchor="rm")
    for region in sorted(found.regions, key=lambda region: -region.area_px)[:_MAX_LABELS]:
        left, top = place(region.box.x, region.box.y)
        draw.rectangle([(left, top), place(region.box.right, region.box.bottom)], outline=_BOX_COLOUR)
        position = (left + 1, max(top - 2, _MARGIN_TOP + 13))
        draw.text(position, region.label, _BOX_COLOUR, font, anchor="ls", stroke_width=1, stroke_fill="white")
    return np.asarray(image)


def overlay(slide: Slide, found: Survey, side: int = 1400) -> Pixels:
    """Return the tissue outlined in green and pen in orange, beside the nuclear-density map."""
    pixels = thumbnail(slide, found, side)
    size = pixels.shape[1::-1]
    for mask, colour in ((found.mask, _OUTLINE_COLOUR), (found.pen, _PEN_COLOUR)):
        small = (cv2.resize(mask, size, interpolation=cv2.INTER_AREA) > 64).astype(np.uint8)
        cv2.drawContours(pixels, cv2.findContours(small, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0], -1, colour)
    heat = cv2.resize(_heat(found.grid), size)[..., ::-1]
    panels = [with_coordinates(panel, found) for panel in (pixels, heat)]
    return np.concatenate(panels, axis=0 if size[0] > 1.3 * size[1] else 1)


def _heat(grid: TissueMap) -> Pixels:
    """In OpenCV's BGR order."""
    return cv2.applyColorMap((np.sqrt(grid.density) * 255).astype(np.uint8), cv2.COLORMAP_INFERNO)


def density_png(grid: TissueMap) -> bytes:
    """Return the nuclear-density map, transparent over glass."""
    return cv2.imencode(".png", np.dstack([_heat(grid), (grid.tissue * 255).astype(np.uint8)]))[1].tobytes()


def _ticks(start: int, stop: int, most: int) -> range:
    """Return round numbers between two coordinates."""
    steps = (digit * 10**power for power in range(8) for digit in (1, 2, 5))
    step = next(step for step in steps if (stop - start) / step <= max(1, most))
    return range(-(-start // step) * step, stop + 1, step)
