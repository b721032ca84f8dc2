"""Keeps other people's text from being read as a tokenizer's control tokens."""

import re
from collections.abc import Callable
from typing import Any


def text_escaper(tokenizer: Any) -> Callable[[str], str]:
    """Return a function that breaks up anything that would pass for an image or the end of a turn."""
    markers = {*tokenizer.all_special_tokens, *tokenizer.get_added_vocab()}
    pattern = re.compile("|".join(re.escape(marker) for marker in markers if len(marker.strip()) > 2) or "$^")
    return lambda text: pattern.sub(lambda marker: f"{marker[0][:1]} {marker[0][1:]}", text)
