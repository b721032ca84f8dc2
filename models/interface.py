"""Requests, replies and errors, the same for every model."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from slideseek.configs.errors import SlideSeekError

Outcome = Literal["complete", "cut_off", "refused"]


class ModelError(SlideSeekError):
    """A call gave no reply. Another may."""


class ModelStopError(ModelError):
    """No call can succeed until a person acts: a wrong key or name, an empty account, or the spend limit."""


@dataclass(frozen=True)
class Picture:
    """An encoded JPEG or PNG. `about` goes to the trace and never to the model."""

    data: bytes = field(repr=False)
    about: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    parts: tuple[str | Picture, ...]

    @property
    def text(self) -> str:
        return "\n".join(part for part in self.parts if isinstance(part, str))


def user(*parts: str | Picture) -> Message:
    return Message("user", parts)


@dataclass(frozen=True)
class Request:
    messages: tuple[Message, ...]
    max_tokens: int | None = None
    schema: dict[str, Any] | None = None
    choices: tuple[str, ...] = ()
    """Needs likelihoods: instead of writing a reply, give the probability that it starts with each of these."""

    @property
    def pictures(self) -> list[Picture]:
        return [part for message in self.messages for part in message.parts if isinstance(part, Picture)]

    def digest(self) -> str:
        messages = [
            [message.role, *(p if isinstance(p, str) else [hashlib.sha256(p.data).hexdigest()] for p in message.parts)]
            for message in self.messages
        ]
        return hashlib.sha256(json.dumps([messages, self.max_tokens, self.schema, self.choices]).encode()).hexdigest()

    def estimated_prompt_tokens(self, picture_tokens: int = 1100) -> int:
        """Errs high: English runs near 4 bytes a token, and an 896 px image near 950 tokens on OpenAI's models."""
        text = sum(len(message.text.encode()) + 24 for message in self.messages) + len(json.dumps(self.schema))
        return text // 3 + picture_tokens * len(self.pictures)


@dataclass(frozen=True)
class Reply:
    text: str
    outcome: Outcome = "complete"
    model: str = ""  # as the server names it
    prompt_tokens: int = 0
    reply_tokens: int = 0
    cached_tokens: int = 0
    cost: float = 0.0
    probabilities: dict[str, float] = field(default_factory=dict)  # of the request's choices; they sum to 1
    unfamiliar: bool = False  # an image is unlike the model's training data; only PathChat+ checkpoints can tell


class Model(Protocol):
    def complete(self, request: Request) -> Reply:
        """Safe to call from many threads. Raises ModelError when there is no reply."""
        ...
