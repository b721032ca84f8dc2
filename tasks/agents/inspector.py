"""Has the model describe one field, and give a typed answer for each feature."""

import math
import re
from dataclasses import dataclass
from functools import cache

import numpy as np
from pydantic import BaseModel

from slideseek.models.interface import Picture, Reply, Request, user
from slideseek.models.structured import UnusableReplyError, parse_reply, strict_schema, usable_text
from slideseek.tasks.agents.caller import PROMPTS, Caller, OutOfTokensError
from slideseek.tasks.agents.grounding import split_stain_claims
from slideseek.tasks.agents.records import Answer, Checklist, Context, FieldRecord, Verdict
from slideseek.tasks.agents.unfamiliar import leave_unjudged
from slideseek.tasks.slides.drawing import encode_jpeg
from slideseek.tasks.slides.scale import Scale

LESION = "a tumour or other lesion"
CHOICES: dict[str, Verdict] = {"Yes": "yes", "No": "no", "Cannot tell": "not_assessable"}
_CLEAR_MARGIN = 1.0  # in log odds, over the same question about blank glass
_SUSPICION: dict[Verdict, float] = {"yes": 1.0, "uncertain": 0.6, "not_assessable": 0.5, "no": 0.1}
_LONGEST_FINDING = 1500


class _UnfamiliarError(Exception):
    """Whatever the model says of this field is a guess, and is not kept."""


class FeatureReply(BaseModel):
    feature: int
    verdict: Verdict


class FieldReply(BaseModel):
    finding: str
    lesion: Verdict
    resolvable: bool = True
    answers: list[FeatureReply] = []


@cache
def blank_glass(side: int) -> Picture:
    noise = np.random.default_rng(0).integers(-1, 2, (side, side, 1))
    return Picture(encode_jpeg((noise + np.array([243, 242, 244])).astype(np.uint8)), {"field": "blank glass"})


def can_judge(field: FieldRecord, mpp: float, scale: Scale) -> bool:
    """With no known scale, level 0 stands for 0.5 mpp, and only it counts as high power."""
    if field.mpp is None:
        return field.power == "high" or (mpp > 1 and field.downsample * 0.5 <= mpp)
    # A scan at 0.526 mpp is a 20x scan, and has nothing finer to give.
    return field.mpp <= mpp * (1.1 if field.downsample == 1 else 1.001)


@dataclass(frozen=True)
class Inspector:
    caller: Caller
    context: Context
    checklist: Checklist
    scale: Scale
    field_px: int

    def inspect(self, field: FieldRecord, picture: Picture) -> None:
        """Fill in the record. A feature that the field is too coarse for is never put to the model."""
        wanted = {name: mpp for name, mpp in self.checklist.features.items() if name not in field.answers}
        asked = [name for name, mpp in wanted.items() if can_judge(field, mpp, self.scale)]
        for name in wanted:
            field.answers[name] = Answer(verdict="not_assessable", note="no answer" if name in asked else "too coarse")
        if field.status == "described" and not asked:
            return
        try:
            by_likelihood = self.caller.roles["model"].gives_likelihoods
            finding = (self._by_likelihood if by_likelihood else self._by_form)(field, picture, asked)
        except OutOfTokensError:
            raise
        except _UnfamiliarError:
            field.status, field.unfamiliar, field.resolvable = "described", True, not asked
            leave_unjudged(field, asked)
        except UnusableReplyError as error:
            field.problem = f"the model's reply {error}"
            field.status = "described" if field.status == "described" else "undescribed"
        else:
            field.finding, field.flagged = split_stain_claims(finding[:_LONGEST_FINDING], self.context.stain)
            field.status = "described"

    def _prompt(self, name: str, field: FieldRecord, **values: object) -> str:
        return PROMPTS.render(name, context=self.context, scale=self.scale.describe(field.downsample), **values)

    def _ask_about_field(self, purpose: str, request: Request) -> Reply:
        reply = self.caller.ask("model", purpose, request)
        if reply.unfamiliar:
            raise _UnfamiliarError
        return reply

    def _by_form(self, field: FieldRecord, picture: Picture, asked: list[str]) -> str:
        message = user(self._prompt("field_form", field, features=asked), picture)
        reply = self._ask_about_field("field", Request((message,), schema=strict_schema(FieldReply)))
        text = usable_text(reply)
        if "{" not in text:  # a captioning model's prose is still a description, but it answers nothing
            return text
        form = parse_reply(reply, FieldReply)
        field.lesion, field.suspicion, field.resolvable = form.lesion, _SUSPICION[form.lesion], form.resolvable
        for number, name in enumerate(asked, start=1):
            verdicts = {answer.verdict for answer in form.answers if answer.feature == number}
            if verdicts:
                field.answers[name] = Answer(verdict=verdicts.pop() if len(verdicts) == 1 else "uncertain")
        if not form.resolvable:  # a "no" from a model that cannot see is not a negative
            field.lesion = "not_assessable" if field.lesion == "no" else field.lesion
            for name in asked:
                if field.answers[name].verdict == "no":
                    field.answers[name] = Answer(verdict="not_assessable", note="the model could not resolve the field")
        return form.finding

    def _by_likelihood(self, field: FieldRecord, picture: Picture, asked: list[str]) -> str:
        finding = field.finding
        if field.status != "described":
            request = Request((user(picture, self._prompt("describe", field)),))
            finding = _whole_sentences(self._ask_about_field("field", request))
            answer, field.suspicion = self._choose(field, picture, LESION)
            field.lesion = answer.verdict
        for name in asked:
            field.answers[name] = self._choose(field, picture, name)[0]
        field.resolvable = not asked or any(field.answers[name].verdict != "not_assessable" for name in asked)
        return finding

    def _choose(self, field: FieldRecord, picture: Picture, feature: str) -> tuple[Answer, float]:
        """Return the answer, and the probability of yes against no."""
        question = self._prompt("feature", field, feature=feature)

        def about(image: Picture) -> Request:
            return Request((user(image, question),), choices=tuple(CHOICES))

        seen = self._ask_about_field("feature", about(picture)).probabilities
        best = max(seen, key=seen.__getitem__)
        suspicion = seen["Yes"] / max(seen["Yes"] + seen["No"], 1e-9)
        if CHOICES[best] == "not_assessable":
            return Answer(verdict="not_assessable", note="the model cannot tell"), suspicion
        on_glass = self.caller.ask("model", "feature", about(blank_glass(self.field_px)), shared=True).probabilities
        if _log_odds(seen[best]) - _log_odds(on_glass[best]) < _CLEAR_MARGIN:
            return Answer(
                verdict="uncertain", note=f"it says {best.lower()} nearly as readily of blank glass"
            ), suspicion
        return Answer(verdict=CHOICES[best]), suspicion


def _log_odds(probability: float) -> float:
    return math.log(max(probability, 1e-6) / max(1 - probability, 1e-6))


def _whole_sentences(reply: Reply) -> str:
    """Small models run on until the token limit. What they finished saying is still a description."""
    if reply.outcome == "cut_off" and (finished := re.match(r".*[.!?](?=\s)", reply.text, re.S)):
        reply = Reply(finished[0])
    return usable_text(reply)
