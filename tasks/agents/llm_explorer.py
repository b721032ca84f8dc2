"""The explorer as an LLM agent. It is shown its latest field only, so its prompt does not grow with every image."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, FiniteFloat

from slideseek.models.interface import Message, Picture, user
from slideseek.tasks.agents.caller import PROMPTS, Caller, system_prompt
from slideseek.tasks.agents.grounding import require_viewed, split_stain_claims
from slideseek.tasks.agents.records import Context
from slideseek.tasks.agents.viewer import BadRequestError, Viewer, picture_of

_SPARE_TURNS = 4  # for corrections, and the closing report


class ExplorerReply(BaseModel):
    action: Literal["view", "finish"]
    x: int
    y: int
    magnification: FiniteFloat
    summary: str
    key_fields: list[str]


@dataclass(frozen=True)
class LLMExplorer:
    caller: Caller
    context: Context

    def explore(self, viewer: Viewer) -> tuple[str, list[str]]:
        chart = viewer.chart
        thumbnail = Picture(chart.marked_thumbnail, {"field": "thumbnail", "box": list(chart.facts.overview)})
        # The thumbnail comes before the task, so that all explorers of a slide share a prefix.
        briefing = user(
            PROMPTS.render("slide", chart=chart, context=self.context),
            thumbnail,
            PROMPTS.render("explorer_task", task=viewer.task),
        )
        messages = [system_prompt("explorer", ExplorerReply), briefing]
        latest: tuple[Picture, ...] = ()

        def check(reply: ExplorerReply) -> None:
            if reply.action == "finish":
                viewed = [field.id for field in viewer.earlier + viewer.fields if field.status == "described"]
                require_viewed(viewed, reply.key_fields)

        for _ in range(viewer.task.max_fields + _SPARE_TURNS):
            shown = [*messages[:-1], user(*messages[-1].parts, *latest)]
            reply = self.caller.ask_for(ExplorerReply, "explorer", "explorer", shown, check)
            if reply.action == "finish":
                return split_stain_claims(reply.summary, self.context.stain)[0], reply.key_fields
            field, error, latest = None, None, ()
            try:
                field = viewer.look(reply.x, reply.y, reply.magnification)
                latest = (picture_of(field, viewer.images[field.id]),) if field.id in viewer.images else ()
            except BadRequestError as refusal:
                error = refusal
            update = PROMPTS.render(
                "explorer_update", field=field, error=error, left=viewer.fields_left, scale=chart.scale
            )
            messages += [Message("assistant", (reply.model_dump_json(),)), user(update)]
        return "The explorer ran out of turns before it reported.", []
