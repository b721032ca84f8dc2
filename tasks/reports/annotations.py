"""annotations.geojson, by QuPath's rules."""

import uuid
from typing import Any

import shapely
from shapely.geometry import mapping

from slideseek.tasks.screening import Screened

_COLOURS = {
    "Tissue": [0, 150, 80],
    "Cited field": [200, 30, 60],
    "Field": [40, 100, 220],
    "Unseen field": [128, 128, 128],
}


def annotations(screened: Screened) -> dict[str, Any]:
    """QuPath measures from the corner of the scanned area, so that offset is taken off, and recorded."""
    result, chart = screened.result, screened.chart
    offset = chart.facts.bounds[:2] if chart else (0, 0)
    cited = set(result.diagnosis.cited) if result.diagnosis else {name for row in result.evidence for name in row.cited}

    def feature(name: str, kind: str, geometry: shapely.Geometry, **metadata: object) -> dict[str, Any]:
        # QuPath keeps an id only if it is a UUID, and drops all but scalar `metadata`.
        return {
            "type": "Feature",
            "id": str(uuid.uuid5(uuid.NAMESPACE_OID, f"{result.key}/{name}")),
            "geometry": mapping(shapely.transform(geometry, lambda points: points - offset)),  # type: ignore[arg-type]
            "properties": {
                "objectType": "annotation",
                "name": name,
                "classification": {"name": kind, "color": _COLOURS[kind]},
                "isLocked": True,
                "metadata": {key: str(value) for key, value in metadata.items() if value},
            },
        }

    features = [
        feature(region.label, "Tissue", region.outline, area_mm2=round(region.area_mm2 or 0, 4) or "scale unknown")
        for region in (chart.regions if chart else [])
        if not region.outline.is_empty
    ]
    for field in result.fields:
        kind = "Cited field" if field.id in cited else "Field" if field.seen else "Unseen field"
        outline = shapely.box(field.box.x, field.box.y, field.box.right, field.box.bottom)
        mpp = field.mpp or "scale unknown"
        features.append(
            feature(field.id, kind, outline, mpp=mpp, power=field.power, finding=field.finding, problem=field.problem)
        )
    frame = {"format_version": 1, "units": "level-0 pixels from the corner of the scanned area", "offset": offset}
    return {"type": "FeatureCollection", "slideseek": frame, "features": features}
