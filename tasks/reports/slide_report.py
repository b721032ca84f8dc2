"""report.html for one slide."""

import math
from pathlib import Path

from slideseek.tasks.agents.records import FieldRecord
from slideseek.tasks.reports.pages import PAGES
from slideseek.tasks.screening import Screened
from slideseek.tasks.slides.scale import Scale


def scale_bar(width_px: int, mpp: float | None) -> tuple[float, str] | None:
    """Return a round length that is at most a quarter of a level-0 width: as a percentage of it, and in words."""
    if mpp is None:
        return None
    most = width_px * mpp / 4
    decade = 10 ** math.floor(math.log10(most))
    length = max(digit * decade for digit in (1, 2, 5) if digit * decade <= most * (1 + 1e-9))
    return 100 * length / (width_px * mpp), f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"


def write_report(path: Path, screened: Screened) -> None:
    """The overview and the leading fields are embedded, so the page can be sent on by itself."""
    result = screened.result
    fields: dict[str, FieldRecord] = {field.id: field for field in result.fields}
    leading = result.diagnosis.cited if result.diagnosis else result.key_fields
    PAGES.write(
        path,
        "report.html",
        result=result,
        fields=fields,
        leading=[fields[name] for name in leading],
        others=[field for field in result.fields if field.id not in leading],
        images=screened.images,
        thumbnail=screened.chart and screened.chart.thumbnail,
        scale=Scale(result.mpp, ""),
        scale_bar=scale_bar,
    )
