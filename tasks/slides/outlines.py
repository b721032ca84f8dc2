"""Outlines from TRIDENT or QuPath GeoJSON."""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
from shapely import Polygon
from shapely.affinity import translate
from shapely.geometry import shape

from slideseek.configs.errors import InputError
from slideseek.tasks.slides.geometry import Box, Plane
from slideseek.tasks.slides.overview import Overview


def read_outlines(path: Path, bounds: Box) -> list[Polygon]:
    return [polygon for _, polygon in read_annotations(path, bounds)]


def read_annotations(path: Path, bounds: Box) -> list[tuple[str | None, Polygon]]:
    """Return the file's polygons in level-0 pixels, each with its class.

    Points and lines are ignored, and so is any CRS.
    """
    try:
        features = _features(json.loads(path.read_bytes()))
        found = []
        for feature in features:
            properties = feature.get("properties") or {}
            # QuPath measures from the corner of the scanned area; TRIDENT, from that of the whole plane.
            offset = bounds[:2] if "objectType" in properties else (0, 0)
            label = properties.get("classification")
            label = label.get("name") or " ".join(label.get("names", [])) if isinstance(label, dict) else label
            found += [(label, translate(polygon, *offset)) for polygon in _polygons(feature.get("geometry", feature))]
        return found
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, TypeError, KeyError, AttributeError, shapely.errors.ShapelyError) as error:
        raise InputError(f"{path} is not valid GeoJSON: {error}") from error


def _features(node: Any) -> list[dict[str, Any]]:
    if isinstance(node, list):
        return [feature for item in node for feature in _features(item)]
    return _features(node["features"]) if node["type"] == "FeatureCollection" else [node]


def _polygons(geometry: dict[str, Any] | None) -> list[Polygon]:
    if geometry is None:
        return []
    if geometry["type"] == "GeometryCollection":
        return [polygon for part in geometry["geometries"] for polygon in _polygons(part)]
    return [part for part in shapely.get_parts(shape(geometry)) if isinstance(part, Polygon) and not part.is_empty]


def rasterise(polygons: list[Polygon], overview: Overview) -> Plane:
    mask, corner = overview.blank_mask(), (overview.box.x, overview.box.y)
    for polygon in polygons:
        rings = [(np.array(ring.coords)[:, :2] - corner) / overview.downsample for ring in shapely.get_rings(polygon)]
        # Drawn together, the inner rings become holes. Four bits of each coordinate are fractional.
        cv2.fillPoly(mask, [np.round((ring - 0.5) * 16).astype(np.int32) for ring in rings], 255, shift=4)
    return mask
