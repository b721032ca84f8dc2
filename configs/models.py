"""What a MODEL argument means, and the limits on calling it."""

import ipaddress
import os
import re
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from slideseek.configs.base import Settings, read_yaml
from slideseek.configs.errors import InputError


def is_loopback(host: str) -> bool:
    """Other names are not resolved: what they point at can change between the check and the call."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class ModelSettings(Settings):
    name: str = Field(min_length=1)
    """A checkpoint folder, a Hugging Face id, a `models:/` address, or the model's name at `base_url`."""
    base_url: str | None = None
    """An OpenAI-compatible endpoint. Without one, the model runs in process."""
    max_reply_tokens: int | None = Field(None, gt=0)
    """The cap on one reply, hidden reasoning included. The default is 4,096 for an endpoint and 256 in process."""

    api_key_env: str | None = None
    """The environment variable that holds the endpoint's key."""
    token_limit_field: Literal["max_completion_tokens", "max_tokens"] = "max_completion_tokens"
    """Ollama knows only `max_tokens`."""
    schema_mode: Literal["json_schema", "json_object", "prompt"] = "json_schema"
    """How the endpoint is told the reply's form. The prompt always gives it too."""
    max_images: int = Field(10, ge=1)
    """The most images in one request."""
    image_detail: Literal["low", "high", "auto"] = "high"
    request_options: dict[str, Any] = Field(default_factory=dict)
    """Sent with each request as they stand, such as `temperature` or `reasoning_effort`."""
    timeout_s: float = Field(180, gt=0)
    retries: int = Field(4, ge=0, le=20)
    input_price: float = Field(0, ge=0)
    """Prices are for a million tokens, in any one currency."""
    cached_input_price: float | None = Field(None, ge=0)
    output_price: float = Field(0, ge=0)

    revision: str | None = None
    device: str | None = None
    """The default is the GPU when there is one."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """`auto` is bfloat16 where the hardware has it, and otherwise float32."""
    batch_size: int = Field(16, ge=1)
    processor_options: dict[str, Any] = Field(default_factory=dict)
    """Set on the model's image processor, such as `do_image_splitting`."""

    @field_validator("base_url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must start with http:// or https:// and name a host")
        if parts.username or parts.query:
            raise ValueError("must not hold a key; put it in the variable that `api_key_env` names")
        return url.rstrip("/")

    @property
    def host(self) -> str | None:
        return urlsplit(self.base_url).hostname if self.base_url else None

    @property
    def is_remote(self) -> bool:
        return self.host is not None and not is_loopback(self.host)

    @property
    def label(self) -> str:
        return f"{self.name}@{self.base_url}" if self.base_url else self.name

    @property
    def gives_likelihoods(self) -> bool:
        return self.base_url is None

    @property
    def reply_cap(self) -> int:
        return self.max_reply_tokens or (256 if self.gives_likelihoods else 4096)

    def api_key(self) -> str | None:
        if self.api_key_env:
            if not os.environ.get(self.api_key_env):
                raise InputError(f"{self.label} needs its key in the environment variable {self.api_key_env}")
            return os.environ[self.api_key_env]
        # OpenAI's key must not go to another company's host by accident.
        chosen = self.base_url == os.environ.get("OPENAI_BASE_URL", "").rstrip("/")
        is_for_host = self.host == "api.openai.com" or not self.is_remote or chosen
        return os.environ.get("SLIDESEEK_API_KEY") or (os.environ.get("OPENAI_API_KEY") if is_for_host else None)


class ServedModel(ModelSettings):
    """An endpoint that turned out to be `slideseek serve`. It is asked as it would be in process."""

    @property
    def gives_likelihoods(self) -> bool:
        return True


class CallLimits(Settings):
    """These hold over all workers together."""

    concurrency: int = Field(16, ge=1, le=1024)
    """Calls in flight at each endpoint."""
    requests_per_minute: float | None = Field(None, gt=0)
    """At each endpoint."""
    spend: float | None = Field(None, gt=0)
    """For one run, over all endpoints, by their prices."""


class ModelUse(Settings):
    """The settings of every command that calls models."""

    models: dict[str, ModelSettings] = Field(default_factory=dict)
    """Names that may be given as a MODEL."""
    allow_remote: bool = False
    """Consent to send images and text to an endpoint off this machine."""
    limits: CallLimits = Field(default_factory=CallLimits)

    @staticmethod
    def from_any_config(config: Path | None, allow_remote: bool) -> "ModelUse":
        """Take these settings from the config file of any command."""
        values = {
            name.lower().replace("-", "_"): value for name, value in (read_yaml(config) if config else {}).items()
        }
        wanted = {name: value for name, value in values.items() if name in ModelUse.model_fields}
        return ModelUse.checked(wanted | ({"allow_remote": True} if allow_remote else {}))

    def resolve(self, model: str) -> ModelSettings:
        if model in self.models:
            settings = self.models[model]
        elif endpoint := re.fullmatch(r"(.*?)@(\w+://.*)", model):
            settings = ModelSettings.checked({"name": endpoint[1], "base_url": endpoint[2]})
        elif "://" in model or ("@" in model and not model.startswith(("models:/", "/", "."))):
            raise InputError("write an endpoint as NAME@BASE_URL, such as my-model@http://127.0.0.1:8000/v1")
        else:
            settings = ModelSettings.checked({"name": model})
        self.require_consent(settings.host)
        if self.limits.spend and settings.is_remote and not (settings.input_price or settings.output_price):
            raise InputError(f"a spend limit needs the prices of {settings.label}: set input_price and output_price")
        return settings

    def require_consent(self, host: str | None) -> None:
        if host and not is_loopback(host) and not self.allow_remote:
            raise InputError(
                f"{host} is not this machine, and would be sent images and text. "
                "Pass --allow-remote, or set `allow_remote: true` in the config file"
            )
