"""Key fields go to the model together, for a primary diagnosis and two differentials."""

import re
from collections.abc import Sequence

from pydantic import BaseModel

from slideseek.data_catalog.vocabulary import Category
from slideseek.models.interface import Message, Picture, user
from slideseek.models.structured import UnusableReplyError, is_refusal
from slideseek.tasks.agents.caller import PROMPTS, Caller
from slideseek.tasks.agents.grounding import split_stain_claims
from slideseek.tasks.agents.records import Confidence, Context, Diagnosis, FieldRecord
from slideseek.tasks.agents.viewer import picture_of
from slideseek.tasks.slides.scale import Scale

_LONGEST_NAME = 200
# The `diagnosable` flag decides. This only catches a model that sets it and then names nothing, or echoes the form.
_NAMES_NOTHING = re.compile(
    r"[\W\d_]*$|<|(n/?a|none|null|nil|unknown|uncertain|unclear|undetermined|indeterminate|inconclusive|string|text|tbd"
    r"|name|(primary )?diagnosis|pending|deferred|not (applicable|available|known))\W*$"
    r"|(unable|insufficient|inadequate|non-?diagnostic|not (diagnos|assess|possible|enough))"
    r"|no (specific |definit\w+ )?diagnosis"
    r"|.*\b(can ?not|can't|could not) be (determined|made|assessed|diagnosed|rendered|established|given)",
    re.I,
)


class NoDiagnosisError(Exception):
    """The model answered in due form that it cannot name a diagnosis."""


class DifferentialReply(BaseModel):
    diagnosable: bool
    primary: str | None = None
    category: Category | None = None
    differentials: list[str] = []
    cited: list[int] = []
    confidence: Confidence | None = None
    reasoning: str = ""


def names_a_diagnosis(text: str | None) -> bool:
    return (
        text is not None and len(text) <= _LONGEST_NAME and not (_NAMES_NOTHING.match(text.strip()) or is_refusal(text))
    )


def words_of(diagnosis: str) -> frozenset[str]:
    """ "Adenocarcinoma of the lung" and "Lung adenocarcinoma" have the same words."""
    return frozenset(re.findall(r"\w+", diagnosis.casefold().replace("tumour", "tumor"))) - {"of", "the", "a", "an"}


def differential_message(context: Context, views: Sequence[tuple[str, Picture]]) -> Message:
    """`views` are each image with its scale. No finding or hypothesis goes along, so the answer rests on the pixels."""
    labelled = [
        part for number, (scale, picture) in enumerate(views, 1) for part in (f"Field {number} ({scale}):", picture)
    ]
    return user(*labelled, PROMPTS.render("differential", context=context))


class Diagnostician:
    def __init__(self, caller: Caller, context: Context, scale: Scale, images: dict[str, bytes]) -> None:
        self._caller, self._context, self._scale, self._images = caller, context, scale, images

    def diagnose(self, fields: list[FieldRecord]) -> Diagnosis:
        """Raises UnusableReplyError or NoDiagnosisError when there is none."""

        def check(reply: DifferentialReply) -> None:
            if not (reply.diagnosable and names_a_diagnosis(reply.primary)):
                return
            if reply.category is None:
                raise UnusableReplyError("gave no category")
            if not all(1 <= number <= len(fields) for number in reply.cited):
                raise UnusableReplyError(f"cited a field that it was not shown; the fields are 1 to {len(fields)}")
            if not any(fields[number - 1].power == "high" for number in reply.cited):
                raise UnusableReplyError("cited no high-power field")

        message = self._message(fields, None)
        reply = self._caller.ask_for(DifferentialReply, "model", "differential", [message], check)
        reasoning = split_stain_claims(reply.reasoning, self._context.stain)[0]
        if not (reply.diagnosable and reply.primary and reply.category and names_a_diagnosis(reply.primary)):
            raise NoDiagnosisError(reasoning)
        others = {words_of(name): name.strip() for name in reply.differentials if names_a_diagnosis(name)}
        others.pop(words_of(reply.primary), None)
        return Diagnosis(
            primary=" ".join(reply.primary.split()),
            differentials=list(others.values())[:2],
            category=reply.category,
            cited=[fields[number - 1].id for number in dict.fromkeys(reply.cited)],
            reasoning=_with_field_ids(reasoning, fields),
            stated_confidence={"model": reply.confidence} if reply.confidence else {},
        )

    def second_opinion(self, fields: list[FieldRecord], instead: Picture | None = None) -> str | None:
        """Return the primary diagnosis for these fields, or for the same prompt with another picture in their place."""
        purpose = "subset check" if instead is None else "blank-glass check"
        reply = self._caller.ask_for(DifferentialReply, "model", purpose, [self._message(fields, instead)])
        return reply.primary if reply.diagnosable and names_a_diagnosis(reply.primary) else None

    def _message(self, fields: list[FieldRecord], instead: Picture | None) -> Message:
        views = [(self._scale.describe(f.downsample), instead or picture_of(f, self._images[f.id])) for f in fields]
        return differential_message(self._context, views)


def _with_field_ids(text: str, fields: list[FieldRecord]) -> str:
    """The model numbers the fields from 1; readers know them by their ids."""

    def name(number: re.Match[str]) -> str:
        return fields[int(number[0]) - 1].id if 1 <= int(number[0]) <= len(fields) else "(not shown)"

    listing = r"\b[Ff]ields? \d{1,3}(?:(?:, ?| and |, and |-| to )\d{1,3})*\b"
    return re.sub(listing, lambda mention: re.sub(r"\d+", name, mention[0]), text)
