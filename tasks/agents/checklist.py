"""From a question to the features that settle it."""

import math

from pydantic import BaseModel

from slideseek.configs.checklist import COARSEST_MPP, FINEST_MPP, MAX_FEATURE_LENGTH, MAX_FEATURES, clean_feature
from slideseek.configs.screening import ScreenSettings
from slideseek.models.interface import user
from slideseek.models.structured import UnusableReplyError
from slideseek.tasks.agents.caller import PROMPTS, Caller, system_prompt
from slideseek.tasks.agents.records import Checklist, Context
from slideseek.tasks.slides.scale import HIGH_POWER_MPP, MPP_AT_1X

_DIAGNOSTIC_MAGNIFICATION = 20.0


class FeatureDraft(BaseModel):
    feature: str
    mpp: float


class ChecklistReply(BaseModel):
    features: list[FeatureDraft]


def closest_magnification(checklist: Checklist) -> float:
    """The top of the resolution ladder. A fallback's scales are placeholders, so they do not set it."""
    if checklist.source in ("none", "fallback"):
        return _DIAGNOSTIC_MAGNIFICATION
    return MPP_AT_1X / min(checklist.features.values())


def make_checklist(settings: ScreenSettings, context: Context, caller: Caller, finest_mpp: float | None) -> Checklist:
    """A user's scales stand as given. A model's are brought within what this scan can deliver."""
    if settings.checklist:
        return Checklist(features={clean_feature(item.feature): item.mpp for item in settings.checklist}, source="user")
    if not settings.question:
        return Checklist()
    role = next((role for role in ("supervisor", "model") if role in caller.roles), None)
    reason = "no model was given to derive one"
    if role:
        request = user(PROMPTS.render("checklist_request", question=settings.question, context=context))
        try:
            reply = caller.ask_for(
                ChecklistReply, role, "checklist", [system_prompt("checklist", ChecklistReply), request]
            )
        except UnusableReplyError as error:
            reason = f"the model's reply {error}"
        else:
            finest = max(FINEST_MPP, finest_mpp or 0)
            cleaned = {
                name: min(max(item.mpp, finest), COARSEST_MPP) if math.isfinite(item.mpp) else HIGH_POWER_MPP
                for item in reply.features
                if (name := clean_feature(item.feature)[:MAX_FEATURE_LENGTH])
            }
            if cleaned:
                return Checklist(features=dict(list(cleaned.items())[:MAX_FEATURES]), source="model")
            reason = "the model listed no feature"
    return Checklist(
        features={clean_feature(settings.question): HIGH_POWER_MPP}, source="fallback", fallback_reason=reason
    )
