"""A model for this process alone, with no Ray."""

from slideseek.configs.models import ModelSettings
from slideseek.models.interface import Model


def open_model(settings: ModelSettings) -> Model:
    if settings.base_url:
        from slideseek.models.endpoint import EndpointModel

        return EndpointModel(settings, settings.api_key())
    from slideseek.models.local import LocalModel

    return LocalModel(settings)
