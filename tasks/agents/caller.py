"""An agent's way to the models: it keeps the token budget, counts usage and writes the trace."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from slideseek.configs.models import ModelSettings
from slideseek.models.gateway import Call
from slideseek.models.interface import Message, Reply, Request, user
from slideseek.models.structured import Form, UnusableReplyError, parse_reply, strict_schema
from slideseek.tasks.agents.records import Usage
from slideseek.tasks.prompting import Prompts

PROMPTS = Prompts(__file__)
_SHORTEST_USEFUL_REPLY = 64
_REPAIRS = 1


class OutOfTokensError(UnusableReplyError):
    def __str__(self) -> str:
        return "could not be asked for, because the token budget was spent"


@dataclass
class Ledger:
    """What one agent may spend and has spent."""

    allowance: int
    picture_tokens: int = 1100  # raised when a server turns out to charge more
    usage: Usage = field(default_factory=Usage)
    trace: list[dict[str, Any]] = field(default_factory=list)

    @property
    def left(self) -> int:
        return self.allowance - self.usage.tokens

    def absorb(self, other: "Ledger") -> None:
        self.usage += other.usage
        self.trace += other.trace
        self.picture_tokens = max(self.picture_tokens, other.picture_tokens)


@dataclass(frozen=True)
class Caller:
    call: Call
    roles: dict[str, ModelSettings]
    scope: str
    ledger: Ledger

    def ask(self, role: str, purpose: str, request: Request, *, shared: bool = False) -> Reply:
        """`shared` marks a request that is the same for every slide, so that its reply is kept for all of them."""
        ledger, settings = self.ledger, self.roles[role]
        room = ledger.left - request.estimated_prompt_tokens(ledger.picture_tokens)
        if room < _SHORTEST_USEFUL_REPLY:
            raise OutOfTokensError
        if room < settings.reply_cap:
            request = replace(request, max_tokens=room)
        started = time.time()
        reply = self.call(role, request, "" if shared else self.scope)
        ledger.usage += Usage(
            calls=1,
            prompt_tokens=reply.prompt_tokens,
            reply_tokens=reply.reply_tokens,
            cached_tokens=reply.cached_tokens,
            cost=reply.cost,
        )
        if request.pictures:
            charged = (reply.prompt_tokens - request.estimated_prompt_tokens(0) // 2) // len(request.pictures)
            ledger.picture_tokens = max(ledger.picture_tokens, charged)
        ledger.trace.append(
            {
                "event": "call",
                "purpose": purpose,
                "role": role,
                "destination": settings.base_url or "in process",
                "started": started,
                "ended": time.time(),
                "images": [picture.about for picture in request.pictures],
                "prompt": [{"role": message.role, "text": message.text} for message in request.messages],
                "reply": vars(reply),
            }
        )
        return reply

    def ask_for(
        self,
        form: type[Form],
        role: str,
        purpose: str,
        messages: Sequence[Message],
        check: Callable[[Form], None] = lambda answer: None,
    ) -> Form:
        """Return a validated reply, after one repair turn at most. `check` raises UnusableReplyError to object."""
        request = Request(tuple(messages), schema=strict_schema(form))
        for repairs_left in range(_REPAIRS, -1, -1):
            reply = self.ask(role, purpose, request)
            try:
                answer = parse_reply(reply, form)
                check(answer)
                return answer
            except UnusableReplyError as error:
                if not repairs_left or reply.outcome == "refused":
                    raise
                repair = (
                    Message("assistant", (reply.text[:2000] or "(nothing)",)),
                    user(PROMPTS.render("repair", fault=error)),
                )
                request = replace(request, messages=request.messages + repair)
        raise AssertionError("unreachable")


def system_prompt(name: str, form: type[Form], **values: Any) -> Message:
    """Some servers never show the schema to the model, so the prompt repeats it."""
    return Message("system", (PROMPTS.render(name, schema=strict_schema(form), **values),))
