"""A model behind an OpenAI-compatible endpoint."""

import base64
import random
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import openai

from slideseek.configs.models import ModelSettings
from slideseek.models.interface import Message, ModelError, ModelStopError, Outcome, Picture, Reply, Request

_LONGEST_WAIT_S = 300
_EMPTY_ACCOUNT = ("insufficient_quota", "credit_balance_exhausted", "limit_exceeded_for_billing", "spend_limit")
_OUTCOMES: dict[str, Outcome] = {"length": "cut_off", "content_filter": "refused"}


class EndpointModel:
    """This class is the one retry layer; the SDK's is off, because it retries an empty account too."""

    def __init__(self, settings: ModelSettings, key: str | None, before_attempt: Callable[[], None] = lambda: None):
        self._settings, self._key, self._before_attempt = settings, key, before_attempt
        # Neither a redirect nor a proxy may carry images from a local endpoint to another host.
        transport = openai.DefaultHttpxClient(follow_redirects=False, trust_env=settings.is_remote)
        self._client = openai.OpenAI(
            base_url=settings.base_url,
            api_key=key or "none",
            max_retries=0,
            timeout=openai.Timeout(settings.timeout_s, connect=min(10, settings.timeout_s)),
            http_client=transport,
        )

    def complete(self, request: Request) -> Reply:
        body = self._body(request)
        for attempt in range(self._settings.retries + 1):
            self._before_attempt()
            try:
                # The plain `post` skips the SDK's walk over every parameter, which costs more than the call.
                return self._reply(request, self._client.post("/chat/completions", cast_to=object, body=body))
            except (openai.APIError, _MalformedError, ValueError) as error:
                wait = self._wait_before_retry(error, attempt)
                if attempt == self._settings.retries or wait > _LONGEST_WAIT_S:
                    raise ModelError(self._describe(error)) from None
                time.sleep(wait)
        raise AssertionError("unreachable")

    def check(self) -> list[dict[str, Any]]:
        """Return the models listed. Raise ModelStopError unless the endpoint takes the key and has this one."""
        try:
            listing: Any = self._client.with_options(timeout=15).get("/models", cast_to=object)
        except openai.APIConnectionError as error:
            raise ModelStopError(f"{self._describe(error)} Check the address, and that the server is up") from None
        except openai.AuthenticationError as error:
            raise ModelStopError(f"{self._describe(error)}. {self._key_advice}") from None
        except (openai.APIError, ValueError):
            return []  # not every server lists its models; the first call will tell
        entries = listing.get("data") if isinstance(listing, dict) else None
        listed = [entry for entry in entries or [] if isinstance(entry, dict)]
        names = [str(entry.get("id")) for entry in listed]
        name = self._settings.name
        if names and not {name, f"models/{name}", f"{name}:latest"} & set(names):
            raise ModelStopError(
                f"{self._settings.base_url} has no model named {name}. It has: {', '.join(names[:20])}"
            )
        return listed

    @property
    def _key_advice(self) -> str:
        return f"Put the right key in {self._settings.api_key_env or 'SLIDESEEK_API_KEY'}"

    def _body(self, request: Request) -> dict[str, Any]:
        settings = self._settings
        body: dict[str, Any] = {
            "model": settings.name,
            "messages": [{"role": message.role, "content": self._content(message)} for message in request.messages],
            settings.token_limit_field: request.max_tokens or settings.reply_cap,
        }
        if request.schema and settings.schema_mode == "json_schema":
            form = {"name": request.schema["title"], "schema": request.schema, "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": form}
        elif request.schema and settings.schema_mode == "json_object":
            body["response_format"] = {"type": "json_object"}
        if request.choices:
            body["choices"] = request.choices
        if settings.host == "api.openai.com":
            body["store"] = False
        return settings.request_options | body

    def _content(self, message: Message) -> str | list[dict[str, Any]]:
        if not any(isinstance(part, Picture) for part in message.parts):
            return message.text
        return [
            {"type": "text", "text": part}
            if isinstance(part, str)
            else {"type": "image_url", "image_url": {"url": _data_url(part), "detail": self._settings.image_detail}}
            for part in message.parts
        ]

    def _reply(self, request: Request, completion: Any) -> Reply:
        settings = self._settings
        try:
            choice, usage = completion["choices"][0], completion.get("usage") or {}
            refusal = choice["message"].get("refusal")
            text = refusal or choice["message"].get("content") or ""
            if isinstance(text, list):
                text = "".join(part.get("text", "") for part in text)
            text = text.encode(errors="replace").decode()  # JSON can carry half a surrogate pair
            prompt = int(usage.get("prompt_tokens") or request.estimated_prompt_tokens())
            written = int(usage.get("completion_tokens") or len(text) // 3)
            cached = int((usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0)
            chances = {option: float(completion["probabilities"][option]) for option in request.choices}
        except (KeyError, IndexError, TypeError, AttributeError):
            raise _MalformedError("the reply is not a chat completion") from None
        cached_price = settings.input_price if settings.cached_input_price is None else settings.cached_input_price
        cost = (prompt - cached) * settings.input_price + cached * cached_price + written * settings.output_price
        outcome = "refused" if refusal else _OUTCOMES.get(str(choice.get("finish_reason")), "complete")
        name = str(completion.get("model") or settings.name)
        unfamiliar = completion.get("unfamiliar") is True  # `slideseek serve` adds it
        return Reply(text, outcome, name, prompt, written, cached, cost / 1e6, chances, unfamiliar)

    def _wait_before_retry(self, error: Exception, attempt: int) -> float:
        """Raise if trying again cannot help."""
        backoff = min(30.0, 0.5 * 2.0**attempt) * random.uniform(0.75, 1)
        if not isinstance(error, openai.APIStatusError):
            return backoff
        status = error.status_code
        if status == 402 or any(sign in f"{error.type} {error.code}" for sign in _EMPTY_ACCOUNT):
            raise ModelStopError(f"the account is out of credit: {self._describe(error)}") from None
        if status in (401, 403):
            raise ModelStopError(f"{self._describe(error)}. {self._key_advice}") from None
        if status == 404:
            raise ModelStopError(f"{self._describe(error)}. Check the model's name and the base URL") from None
        if status not in (408, 409, 429) and status < 500:
            raise ModelError(self._describe(error)) from None
        headers = error.response.headers
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers["retry-after-ms"]) / 1000)
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers["retry-after"]))
        with suppress(KeyError, ValueError):
            return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
        return backoff

    def _describe(self, error: Exception) -> str:
        text = str(error).replace(self._key, "[key]") if self._key and len(self._key) > 7 else str(error)
        return f"{self._settings.label}: {text[:300]}"


class _MalformedError(Exception):
    pass


def _data_url(picture: Picture) -> str:
    kind = "png" if picture.data.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(picture.data).decode()}"
