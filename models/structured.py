"""Replies as validated JSON."""

import json
import re
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from slideseek.configs.base import explain
from slideseek.models.interface import Reply

Form = TypeVar("Form", bound=BaseModel)

_REFUSAL = re.compile(
    r"\W*(sorry|i('m| am) (sorry|unable|not able)|i (can ?not|can't|won't|do not|don't|apologi[sz]e)|as an ai)\b", re.I
)
_MOST_OBJECTS_TRIED = 50


class UnusableReplyError(Exception):
    """The model answered, but not with what was asked. The message completes "the reply ..."."""


@cache
def strict_schema(form: type[BaseModel]) -> dict[str, Any]:
    """Return the subset of JSON Schema that servers agree on: no references, and every property required."""
    schema = form.model_json_schema()
    definitions = schema.pop("$defs", {})

    def flatten(node: dict[str, Any]) -> dict[str, Any]:
        node = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else node
        node = {key: value for key, value in node.items() if key not in ("title", "default")}
        if "properties" in node:
            properties = {name: flatten(child) for name, child in node["properties"].items()}
            node |= {"properties": properties, "required": list(properties), "additionalProperties": False}
        if "items" in node:
            node["items"] = flatten(node["items"])
        if "anyOf" in node:
            node["anyOf"] = [flatten(child) for child in node["anyOf"]]
        return node

    return {"title": form.__name__, **flatten(schema)}


def without_thinking(text: str) -> str:
    """Drop a reasoning model's thinking block. One that never closes leaves nothing."""
    return re.split(r"<think(?:ing)?>", re.split(r"</think(?:ing)?>", text, flags=re.I)[-1], flags=re.I)[0].strip()


def is_refusal(text: str) -> bool:
    return _REFUSAL.match(text.replace("\u2019", "'")) is not None


def last_json_object(text: str) -> dict[str, Any] | None:
    """Return the last outermost object, wherever it stands among prose or code fences."""
    found, start = None, text.find("{")
    for _ in range(_MOST_OBJECTS_TRIED):
        if start < 0:
            break
        end = start + 1
        with suppress(ValueError, RecursionError):
            found, end = json.JSONDecoder(strict=False).raw_decode(text, start)
        start = text.find("{", end)
    return found


def usable_text(reply: Reply) -> str:
    text = without_thinking(reply.text)
    if reply.outcome == "refused" or is_refusal(text):
        raise UnusableReplyError("was a refusal")
    if reply.outcome == "cut_off":
        raise UnusableReplyError("was cut off at the token limit")
    if not text:
        raise UnusableReplyError("was empty")
    return text


def parse_reply(reply: Reply, form: type[Form]) -> Form:
    values = last_json_object(usable_text(reply))
    if values is None:
        raise UnusableReplyError("was not JSON")
    try:
        return form.model_validate_json(json.dumps(values))  # through text, which rejects half a surrogate pair
    except ValidationError as error:
        raise UnusableReplyError(f"did not have the form asked for ({explain(error)})") from None
