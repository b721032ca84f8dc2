"""The supervisor as an LLM agent. Its conversation only ever grows at the end, so providers can cache it."""

from pydantic import BaseModel, FiniteFloat

from slideseek.models.interface import Message, Picture, user
from slideseek.tasks.agents.caller import PROMPTS, system_prompt
from slideseek.tasks.agents.grounding import require_viewed, split_stain_claims
from slideseek.tasks.agents.records import Confidence, Decision, Task
from slideseek.tasks.agents.review import Review
from slideseek.tasks.slides import Box

_MOST_REGIONS_LISTED = 150


class TaskOrder(BaseModel):
    x: int
    y: int
    width: int
    height: int
    magnification: FiniteFloat
    features: str
    context: str
    max_fields: int


class SupervisorReply(BaseModel):
    reasoning: str
    hypotheses: list[str]
    plan: str
    tasks: list[TaskOrder]
    done: bool
    key_fields: list[str]
    confidence: Confidence


class LLMSupervisor:
    def __init__(self) -> None:
        self._messages: list[Message] = []

    def decide(self, review: Review) -> Decision:
        news = review.rounds[-1:] if self._messages else review.rounds
        self._messages = self._messages or [system_prompt("supervisor", SupervisorReply)]
        parts = () if len(self._messages) > 1 else self._briefing(review)
        update = PROMPTS.render(
            "supervisor_update",
            review=review,
            rounds=news,
            fields={record.id: record for record in review.fields},
            scale=review.chart.scale,
            unsurveyed=[region.label for region in review.chart.surveyed(review.fields) if not region.surveyed],
        )
        self._messages.append(user(*parts, update))
        reply = review.caller.ask_for(
            SupervisorReply,
            "supervisor",
            "supervisor",
            self._messages,
            lambda reply: require_viewed(review.described, reply.key_fields if reply.done else []),
        )
        self._messages.append(Message("assistant", (reply.model_dump_json(),)))
        tasks = [
            Task(box=Box(order.x, order.y, order.width, order.height), **order.model_dump()) for order in reply.tasks
        ]
        stain = review.briefing.context.stain
        return Decision(
            reasoning=split_stain_claims(reply.reasoning, stain)[0],
            hypotheses=[text for idea in reply.hypotheses if (text := split_stain_claims(idea, stain)[0])],
            plan=reply.plan,
            tasks=tasks,
            done=reply.done,
            key_fields=[name for name in reply.key_fields if name in review.described],
            confidence=reply.confidence,
        )

    def _briefing(self, review: Review) -> tuple[str, Picture]:
        chart = review.chart
        largest = {region.label for region in sorted(chart.regions, key=lambda r: -r.area_px)[:_MOST_REGIONS_LISTED]}
        text = PROMPTS.render(
            "supervisor_briefing",
            settings=review.settings,
            context=review.briefing.context,
            checklist=review.checklist,
            chart=chart,
            regions=[region for region in chart.regions if region.label in largest],
        )
        return text, Picture(chart.marked_thumbnail, {"field": "thumbnail", "box": list(chart.facts.overview)})
