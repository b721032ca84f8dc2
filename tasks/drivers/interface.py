"""What a driver is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from slideseek.configs.drivers import Feature
from slideseek.tasks.slides.geometry import Box, Pixels, Plane


@dataclass(frozen=True)
class View:
    pixels: Pixels
    box: Box  # level-0
    mpp: float | None
    prompt: str = ""
    point: tuple[int, int] | None = None  # in the view's own pixels


class Driver(Protocol):
    """A mask is nonzero on the object, and cellularity runs from 0 to 1; either may be any size.

    `analyze` gives text.
    """

    @property
    def local(self) -> bool:
        """False if images leave this machine."""
        ...

    @property
    def features(self) -> Mapping[Feature, Callable[[View], Plane | str]]: ...
