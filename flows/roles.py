"""The models of a screening, once the registry and the endpoint have been asked what they are."""

from contextlib import suppress

from slideseek.configs.errors import SlideSeekError
from slideseek.configs.models import ModelSettings, ServedModel
from slideseek.configs.screening import ScreenSettings
from slideseek.flows.registry import localised


def resolved_roles(settings: ScreenSettings) -> dict[str, ModelSettings]:
    roles = {role: localised(model) for role, model in settings.roles().items()}
    if (model := roles.get("model")) and model.base_url:
        from slideseek.models.endpoint import EndpointModel  # openai takes 0.5 s to import

        with suppress(SlideSeekError):  # the gateway reports an endpoint at fault, if there is work for it
            if any(entry.get("likelihoods") is True for entry in EndpointModel(model, model.api_key()).check()):
                roles["model"] = ServedModel(**dict(model))
    return roles
