"""Which driver provides each feature."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from slideseek.configs.base import Settings
from slideseek.configs.models import ModelUse

Feature = Literal["tissue-mask", "cellularity", "segment", "analyze"]


class DriverSettings(Settings):
    type: str
    """`http`, `sam`, or the name of an entry point in the group `slideseek.drivers`."""
    url: str | None = None
    feature: Literal["segment", "tissue-mask"] = "segment"
    """What an `http` driver serves."""
    model: str | None = None
    api_key_env: str | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    """For a third party's driver."""


class DriverUse(ModelUse):
    drivers: dict[str, DriverSettings] = Field(default_factory=dict)
    default_drivers: dict[Feature, str] = Field(default_factory=dict)
    """The built-in driver provides whatever is not named here, and `model` provides `analyze`."""

    @model_validator(mode="after")
    def _defaults_exist(self) -> Self:
        if unknown := set(self.default_drivers.values()) - {"builtin", *self.drivers}:
            raise ValueError(f"default_drivers names {unknown.pop()}, which is not under drivers")
        return self
