"""Read any slide at an exact scale, and find its tissue. Positions are level-0 pixels; scales are µm a pixel."""

from slideseek.tasks.slides.cache import TileCache
from slideseek.tasks.slides.discovery import find_slides, fingerprint
from slideseek.tasks.slides.errors import NotBrightfieldError, SlideError, UnknownScaleError, UnreadableRegionError
from slideseek.tasks.slides.geometry import Box
from slideseek.tasks.slides.islands import Region
from slideseek.tasks.slides.slide import Field, Slide, open_slide
from slideseek.tasks.slides.surveying import Survey, survey

__all__ = [
    "Box",
    "Field",
    "NotBrightfieldError",
    "Region",
    "Slide",
    "SlideError",
    "Survey",
    "TileCache",
    "UnknownScaleError",
    "UnreadableRegionError",
    "find_slides",
    "fingerprint",
    "open_slide",
    "survey",
]
