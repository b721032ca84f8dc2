"""Finds the driver for a feature, asks consent for a remote one, and records each image that it is given."""

from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Any

import cv2
import numpy as np

from slideseek.configs.drivers import DriverSettings, DriverUse, Feature
from slideseek.configs.errors import InputError
from slideseek.models.interface import ModelError
from slideseek.tasks.drivers.builtin import BuiltinDriver
from slideseek.tasks.drivers.interface import Driver, View
from slideseek.tasks.slides.geometry import Plane

_BUILT_IN = {"http": "slideseek.tasks.drivers.http:HttpDriver", "sam": "slideseek.tasks.drivers.sam:SamDriver"}


def _make(settings: DriverSettings) -> Driver:
    from pkgutil import resolve_name

    others = entry_points(group="slideseek.drivers")
    if settings.type not in {*_BUILT_IN, *others.names}:
        raise InputError(f"there is no driver type {settings.type}; there are {', '.join([*_BUILT_IN, *others.names])}")
    make: Callable[[DriverSettings], Driver] = (
        resolve_name(_BUILT_IN[settings.type]) if settings.type in _BUILT_IN else others[settings.type].load()
    )
    return make(settings)


class Drivers:
    def __init__(self, settings: DriverUse) -> None:
        self._settings = settings
        self._drivers: dict[str, Driver] = {"builtin": BuiltinDriver()} | {
            n: _make(s) for n, s in settings.drivers.items()
        }
        self.trace: list[dict[str, Any]] = []
        for feature in settings.default_drivers:
            self._choose(feature, None)

    def listing(self) -> list[dict[str, Any]]:
        return [
            {"name": name, "local": driver.local, "features": list(driver.features)}
            for name, driver in self._drivers.items()
        ]

    def replaces(self, feature: Feature) -> bool:
        return self._settings.default_drivers.get(feature, "builtin") != "builtin"

    def _choose(self, feature: Feature, name: str | None) -> tuple[str, Driver]:
        name = name or self._settings.default_drivers.get(feature, "builtin")
        driver = self._drivers.get(name)
        if driver is None or feature not in driver.features:
            raise InputError(f"no driver named {name} offers {feature}")
        if not (driver.local or self._settings.allow_remote):
            raise InputError(
                f"the driver {name} sends images off this machine. Pass --allow-remote, or set `allow_remote: true`"
            )
        return name, driver

    def run(self, feature: Feature, view: View, name: str | None = None) -> Plane | str:
        name, driver = self._choose(feature, name)
        described = self._settings.drivers.get(name)
        event: dict[str, Any] = {
            "event": "driver",
            "feature": feature,
            "driver": name,
            "local": driver.local,
            "prompt": view.prompt,
        }
        event |= {
            "destination": (described and described.url) or name,
            "images": [{"box": list(view.box), "mpp": view.mpp}],
        }
        self.trace.append(event)  # before the call, since an image is sent even when no reply comes
        reply = driver.features[feature](view)
        event["reply"] = (
            reply
            if isinstance(reply, str)
            else f"a {np.shape(reply)} map, {np.mean(np.asarray(reply) > 0):.1%} nonzero"
        )
        return reply

    def plane(self, feature: Feature, view: View, name: str | None = None) -> Plane:
        """Return a mask of 0 and 255, or cellularity, at the view's size."""
        reply = np.asarray(self.run(feature, view, name))
        if reply.ndim != 2 or not reply.size:
            raise ModelError(f"the {feature} driver gave no map")
        plane = (
            np.clip(np.nan_to_num(reply), 0, 1).astype(np.float32)
            if feature == "cellularity"
            else (reply > 0).astype(np.uint8) * 255
        )
        return cv2.resize(plane, view.pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST)
