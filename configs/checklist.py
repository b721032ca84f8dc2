"""The features that a question-driven review looks for."""

import re
from typing import Any

from pydantic import Field, model_validator

from slideseek.configs.base import Settings

MAX_FEATURES = 8
MAX_FEATURE_LENGTH = 160
FINEST_MPP, COARSEST_MPP = 0.25, 16.0


def clean_feature(text: str) -> str:
    """Make one plain line, since the text goes on into other prompts."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return " ".join(re.sub(r'[{}<>`|\\"]', " ", printable).split())


class Feature(Settings):
    feature: str = Field(min_length=2, max_length=MAX_FEATURE_LENGTH)
    """What to look for, such as "stromal invasion"."""
    mpp: float = Field(1.0, ge=FINEST_MPP, le=COARSEST_MPP)
    """The coarsest scale at which it can be judged."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, values: Any) -> Any:
        return {"feature": values} if isinstance(values, str) else values
