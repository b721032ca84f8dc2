"""Which µm-per-pixel figure to believe, and what counts as high power."""

import math
from dataclasses import dataclass
from typing import Literal

from slideseek.tasks.slides.errors import SlideError

Power = Literal["high", "medium", "low"]

HIGH_POWER_MPP = 1.0
MEDIUM_POWER_MPP = 4.0
MPP_AT_1X = 10.0  # so 20x is 0.5 mpp
_DECLARED_RANGE = (0.05, 200.0)  # finer than light resolves, or coarser than a photograph of the glass
_DPI_TAG_RANGE = (0.1, 2.5)


@dataclass(frozen=True)
class ScaleClaim:
    """What a file says of its pixel size. `declared` is false for a generic resolution tag."""

    x: float
    y: float
    declared: bool
    objective: float | None = None


@dataclass(frozen=True)
class Scale:
    mpp: float | None
    source: str  # where the figure came from, or why there is none
    aspect: float = 1.0  # a pixel's height over its width

    def mpp_at(self, downsample: float) -> float | None:
        return None if self.mpp is None else self.mpp * downsample

    def downsample_for(self, magnification: float) -> float:
        """Never below 1. With no known scale, 20 stands for the scan's full resolution."""
        return max(1.0, 20 / magnification if self.mpp is None else MPP_AT_1X / magnification / self.mpp)

    def magnification_at(self, downsample: float) -> float:
        """The inverse of `downsample_for`."""
        return 20 / downsample if self.mpp is None else MPP_AT_1X / self.mpp / downsample

    def power(self, downsample: float) -> Power:
        if self.mpp is None:
            return "high" if downsample <= 1 else "medium" if downsample <= 8 else "low"
        mpp = round(self.mpp * downsample, 6)
        return "high" if mpp <= HIGH_POWER_MPP else "medium" if mpp <= MEDIUM_POWER_MPP else "low"

    def describe(self, downsample: float) -> str:
        if self.mpp is None:
            return "scale unknown, " + ("full resolution" if downsample <= 1 else f"reduced {downsample:.3g} times")
        return f"{self.magnification_at(downsample):.3g}x, {self.mpp * downsample:.3g} µm/px"


def check_mpp(mpp: float) -> float:
    """Return a user's mpp if it can be one."""
    low, high = _DECLARED_RANGE
    if not low <= mpp <= high:
        raise SlideError(f"mpp must be between {low:g} and {high:g} µm a pixel, not {mpp:g}")
    return mpp


def decide_scale(claim: ScaleClaim | None, override: float | None) -> Scale:
    if override is not None:
        return Scale(check_mpp(override), "given by the user")
    if claim is None:
        return Scale(None, "the file gives no pixel size")
    origin = "the file's metadata" if claim.declared else "a generic resolution tag"
    low, high = _DECLARED_RANGE if claim.declared else _DPI_TAG_RANGE
    if not (low <= claim.x <= high and low <= claim.y <= high):
        return Scale(None, f"{origin} gives {claim.x:.4g} µm/px, which is not believable")
    if not math.isclose(claim.x, claim.y, rel_tol=0.25 if claim.declared else 0.02):
        return Scale(None, f"{origin} gives {claim.x:.4g} µm/px across but {claim.y:.4g} down")
    # Scanners reach 0.25 mpp with 20x and 40x objectives alike, so only a gross mismatch counts.
    if claim.objective and not 1 / 4 <= claim.x * claim.objective / MPP_AT_1X <= 4:
        return Scale(None, f"{origin} gives {claim.x:.4g} µm/px, which contradicts its {claim.objective:g}x objective")
    square = math.isclose(claim.x, claim.y, rel_tol=1e-3)
    return Scale(claim.x, f"from {origin}", 1.0 if square else claim.y / claim.x)
