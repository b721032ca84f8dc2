"""An OpenAI-compatible endpoint in front of an in-process model."""

import asyncio
import base64
import binascii
import json
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, Literal

import fastapi
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel, Field, PositiveInt, ValidationError

from slideseek.configs.base import explain
from slideseek.configs.errors import InputError
from slideseek.models.interface import Message, ModelError, Picture, Reply, Request
from slideseek.models.local import LocalModel
from slideseek.models.pictures import open_rgb
from slideseek.models.web import error_response, local_only, read_body

MAX_REQUEST_MB, MAX_IMAGES, MAX_IMAGE_MEGAPIXELS, MAX_TEXT = 50, 32, 25, 1_000_000
_REQUESTS_AT_ONCE = 128


class _Image(BaseModel):
    url: str


class _Part(BaseModel):
    type: Literal["text", "image_url"]
    text: str = ""
    image_url: _Image = _Image(url="")


class _Turn(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[_Part]


class _Completion(BaseModel):
    """Decoding is greedy, so sampling settings are ignored. What would change the reply's shape is refused."""

    model: str
    messages: list[_Turn]
    max_tokens: PositiveInt | None = None
    max_completion_tokens: PositiveInt | None = None
    stream: bool | None = False
    stream_options: dict[str, Any] | None = None
    n: Literal[1] | None = 1
    tools: None = None
    stop: None = None
    logprobs: Literal[False] | None = None
    choices: list[Annotated[str, Field(pattern=r"^\S", max_length=100)]] = Field([], max_length=32)  # our own

    def request(self) -> Request:
        turns = [
            [_Part(type="text", text=t.content)] if isinstance(t.content, str) else t.content for t in self.messages
        ]
        parts = [part for turn in turns for part in turn]
        if (
            not parts
            or sum(p.type == "image_url" for p in parts) > MAX_IMAGES
            or sum(len(p.text) for p in parts) > MAX_TEXT
        ):
            raise InputError(f"a request needs a message, and may hold {MAX_IMAGES} images and {MAX_TEXT:,} characters")
        messages = (
            Message("system" if turn.role == "developer" else turn.role, tuple(map(_content, content)))
            for turn, content in zip(self.messages, turns, strict=True)
        )
        return Request(tuple(messages), self.max_completion_tokens or self.max_tokens, choices=tuple(self.choices))


def _content(part: _Part) -> str | Picture:
    if part.type == "text":
        return part.text
    header, _, encoded = part.image_url.url.partition(",")
    if not (header.startswith("data:") and header.endswith(";base64")):
        raise InputError("images must be base64 data URLs; this server fetches nothing")
    try:
        data = base64.b64decode(encoded)
    except (binascii.Error, ValueError):
        raise InputError("an image is not valid base64") from None
    open_rgb(data, MAX_IMAGE_MEGAPIXELS)
    return Picture(data)


def _ending(reply: Reply) -> tuple[str, dict[str, int]]:
    usage = {"prompt_tokens": reply.prompt_tokens, "completion_tokens": reply.reply_tokens}
    return "length" if reply.outcome == "cut_off" else "stop", usage | {"total_tokens": sum(usage.values())}


def create_app(model: LocalModel, name: str, key: str | None) -> fastapi.FastAPI:
    """Without a key, only programs on this machine are answered."""
    app, waiting = fastapi.FastAPI(openapi_url=None), ThreadPoolExecutor(_REQUESTS_AT_ONCE)
    if key is None:
        local_only(app)

    @app.middleware("http")
    async def require_key(request: fastapi.Request, answer: Callable[[fastapi.Request], Awaitable[Any]]) -> Any:
        if key and not secrets.compare_digest(
            request.headers.get("authorization", "").encode(), f"Bearer {key}".encode()
        ):
            return error_response(401, "the API key is wrong or missing")
        return await answer(request)

    @app.get("/v1/models")
    def models() -> dict[str, Any]:
        entry = {"id": name, "object": "model", "created": 0, "owned_by": "slideseek", "likelihoods": True}
        return {"object": "list", "data": [entry]}

    @app.post("/v1/chat/completions")
    async def complete(http: fastapi.Request) -> fastapi.Response:
        body, loop = await read_body(http, MAX_REQUEST_MB * 1_000_000), asyncio.get_running_loop()
        if body is None:
            return error_response(413, f"the request is over the limit of {MAX_REQUEST_MB} MB")
        try:
            asked = _Completion.model_validate_json(body)
            if asked.model != name:
                return error_response(404, f"this server has only the model {name}")
            request = await loop.run_in_executor(waiting, asked.request)
            head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": name}
            if asked.stream:
                return StreamingResponse(stream(request, head, asked), media_type="text/event-stream")
            reply = await loop.run_in_executor(waiting, model.complete, request)
        except ValidationError as error:
            return error_response(400, explain(error))
        except (InputError, ModelError) as error:
            return error_response(400, str(error))
        reason, usage = _ending(reply)
        choice = {"index": 0, "message": {"role": "assistant", "content": reply.text}, "finish_reason": reason}
        whole = {"object": "chat.completion", "choices": [choice], "usage": usage, "unfamiliar": reply.unfamiliar}
        return JSONResponse(head | whole | ({"probabilities": reply.probabilities} if request.choices else {}))

    async def stream(request: Request, head: dict[str, Any], asked: _Completion) -> AsyncIterator[str]:
        loop, sent = asyncio.get_running_loop(), ""
        drafts: asyncio.Queue[str | None] = asyncio.Queue()

        def listen(draft: str) -> None:
            loop.call_soon_threadsafe(drafts.put_nowait, draft)

        def event(delta: dict[str, str], reason: str | None = None, **more: Any) -> str:
            choices = [{"index": 0, "delta": delta, "finish_reason": reason}]
            return f"data: {json.dumps(head | {'object': 'chat.completion.chunk', 'choices': choices} | more)}\n\n"

        finished = loop.run_in_executor(waiting, model.complete, request, listen)
        finished.add_done_callback(lambda _: drafts.put_nowait(None))
        yield event({"role": "assistant", "content": ""})
        while (draft := await drafts.get()) is not None:
            # A character of several tokens decodes as U+FFFD until its last one arrives.
            if len(draft) > len(sent) and draft.startswith(sent) and not draft.endswith("\ufffd"):
                yield event({"content": draft[len(sent) :]})
                sent = draft
        try:
            reply = finished.result()
        except ModelError as error:
            yield f"data: {json.dumps({'error': {'message': str(error)}})}\n\n"
            return
        reason, usage = _ending(reply)
        yield event({"content": reply.text[len(sent) :]}, reason, unfamiliar=reply.unfamiliar)
        if (asked.stream_options or {}).get("include_usage"):
            yield event({}, choices=[], usage=usage)
        yield "data: [DONE]\n\n"

    return app
