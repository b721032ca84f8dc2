"""A mask server that speaks xOpat's protocol: {image, prompt, point, model} to {binary_mask, width, height}."""

import base64
import os
from urllib.parse import urlsplit

import httpx
import numpy as np
from PIL import Image

from slideseek.configs.drivers import DriverSettings
from slideseek.configs.errors import InputError
from slideseek.configs.models import is_loopback
from slideseek.models.interface import ModelError
from slideseek.models.pictures import picture_of_image
from slideseek.tasks.drivers.interface import View
from slideseek.tasks.slides.geometry import Plane


class HttpDriver:
    def __init__(self, settings: DriverSettings) -> None:
        host = urlsplit(settings.url or "").hostname
        if not (settings.url and host):
            raise InputError("an http driver needs a url")
        self._settings, self._url, self.local = settings, settings.url, is_loopback(host)
        self.features = {settings.feature: self._mask}

    def _mask(self, view: View) -> Plane:
        """The image goes as a base64 PNG, and the mask comes back as one base64 byte a pixel."""
        settings, image = self._settings, picture_of_image(Image.fromarray(view.pixels), lossless=True).data
        point = view.point and dict(zip("xy", view.point, strict=True))
        body = {
            "image": base64.b64encode(image).decode(),
            "prompt": view.prompt,
            "point": point,
            "model": settings.model,
        }
        headers = {"Authorization": f"Bearer {os.environ.get(settings.api_key_env)}"} if settings.api_key_env else {}
        try:
            reply = (
                httpx.post(self._url, json=body, headers=headers, timeout=120, trust_env=not self.local)
                .raise_for_status()
                .json()
            )
            return np.frombuffer(base64.b64decode(reply["binary_mask"]), np.uint8).reshape(
                reply["height"], reply["width"]
            )
        except (httpx.HTTPError, ValueError, KeyError, TypeError) as error:
            raise ModelError(f"the mask server {self._url} gave no mask: {error}") from None
