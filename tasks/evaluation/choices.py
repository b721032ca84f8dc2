"""Reads which option a reply chose. It never guesses: a reply that is unclear gives None."""

import re

from slideseek.models.structured import last_json_object, without_thinking

PARSER_VERSION = 1
_KEY = r"(?P<key>[A-Za-z]|\d{1,2})(?![\w'\u2019+]|-\w|\.\w)"
_OPENING = r"[\s*_`\"'(\[{$]*(?:\\(?:boxed|text|textbf)\{)*(?i:(?:option|choice|letter) +[*(]*)?"
_AT_START = re.compile(_OPENING + _KEY)
_STATEMENT = re.compile(
    r"(?i)(?<!incorrect )(?<!wrong )\b(?:answer|(?:correct|best|right|final|likely) (?:option|choice|diagnosis)|"
    r"my choice)\b[*_\"]*"
    r"(?: (?:here |to this question )?(?:is|would be|should be|must be)(?: (?:most likely|likely|probably|"
    r"therefore|clearly))?"
    r"[*_]* *:?| *[:=>-])"
    r"|\bI(?:'d| would| will|'ll)? (?:choose|pick|select|go with)\b|\b(?:actually|correction|"
    r"on reflection)[,:]?(?: it(?: is|'s))?"
    r"|(?=\\boxed\{)"
)
_MARKED = re.compile(
    r"\(([A-Z])\)|\*\*([A-Z])[.)]?\*\*|\b(?i:option|choice) ([A-Z]|\d{1,2})\b|(?<![\w(])([A-Z])\)(?= )"
)
_ENDS_THE_ANSWER = re.compile(r"[*_`\"'\]}$)]*(?:[ \t]*(?:$|\n)|[.,:;!)]| +[-\u2013\u2014(])|[*\]})]")
_GOES_ON = re.compile(
    r"(?i)[*)]* +(?:because|since|as|given|based|which|is (?:the )?(?:correct|right|best|most likely|answer))\b"
)
_OFFERS_ANOTHER = re.compile(r"[*)]* *(?:,|/|&|,? *(?:or|and)\b) *[*(]*([A-Z]|\d{1,2})\b(?! +(?!or\b|and\b)[a-z])")
_DENIED_BEFORE = re.compile(
    r"(?i)\b(?:no|not|without|rather than|unlike|than|cannot|can't|unable|whether|isn't|excludes?|"
    r"rules? out)\b[^.;,:\n]*$"
)
_DENIED_AFTER = re.compile(
    r"(?i)[^.;,\n]{0,30}?\b(?:is|are|was|seems?) +(?:not|incorrect|wrong|unlikely|absent|excluded|ruled out)\b"
)


def parse_choice(response: str, options: dict[str, str]) -> str | None:
    if response in options:
        return response
    text = without_thinking(response)
    if (reply := last_json_object(text)) is not None:
        given = [
            v
            for k, v in reply.items()
            if re.search("answer|choice|option|letter", k, re.I) and isinstance(v, str | int)
        ]
        if given or len(reply) == 1:
            text = str((given or list(reply.values()))[-1])
    if tagged := re.findall(r"<answer>(.*?)</answer>", text, re.S | re.I):
        text = tagged[-1]
    exact = [key for key, option in options.items() if _plain(option) == _plain(text)]
    if len(exact) == 1 and text.strip(" .").upper() not in options:
        return exact[0]
    lines = [line for line in text.splitlines() if line.strip()]
    statements = list(_STATEMENT.finditer(text))
    if lines and _plain(lines[-1]).upper() in options and sum(_plain(line).upper() in options for line in lines) <= 2:
        return _plain(lines[-1]).upper()
    for statement in reversed(statements):  # the final answer wins
        rest = text[statement.end() :].lstrip()
        if found := _leading_keys(rest, options) or _named(re.split(r"[.\n](?:\s|$)|\n", rest)[0], options):
            return found.pop() if len(found) == 1 else None
        if re.match(r"(?i)\W*(none|neither|unknown|unclear|not\b)", rest) and "answer" in statement[0].lower():
            return None
    # A reply that goes through the options one by one has not chosen its first.
    is_list = (
        len({key for line in lines for key in _leading_keys(line, options)}) > 1
        and _plain(lines[0]).upper() not in options
    )
    found = (set() if is_list else _leading_keys(text, options)) or _marked(text, options) or _named(text, options)
    return found.pop() if len(found) == 1 else None


def _plain(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+|[+<>]", text.casefold()))


def _leading_keys(text: str, options: dict[str, str]) -> set[str]:
    """Return the key that a text starts with, and a second if it offers a choice. "A granuloma" starts with none."""
    start = _AT_START.match(text)
    if not start or (key := start["key"].upper()) not in options:
        return set()
    rest = text[start.end() :]
    if (other := _OFFERS_ANOTHER.match(rest)) and other[1] in options:
        return {key, other[1]}
    if any(
        _plain(text).startswith(_plain(option)) and _plain(option).startswith(f"{key.lower()} ")
        for option in options.values()
    ):
        return set()  # "H. pylori gastritis" or "B cell lymphoma" is an option's text
    own_text = _plain(rest).startswith(_plain(options[key])) and _plain(options[key])
    if _DENIED_AFTER.match(rest.lstrip("*)")) and not own_text:
        return set()
    return {key} if own_text or _ENDS_THE_ANSWER.match(rest) or _GOES_ON.match(rest) else set()


def _is_denied(text: str, start: int, end: int) -> bool:
    return bool(_DENIED_BEFORE.search(text[max(0, start - 60) : start]) or _DENIED_AFTER.match(text, end))


def _marked(text: str, options: dict[str, str]) -> set[str]:
    marks = (mark for mark in _MARKED.finditer(text) if not _is_denied(text, *mark.span()))
    return {key for mark in marks if (key := next(filter(None, mark.groups()))) in options}


def _named(text: str, options: dict[str, str]) -> set[str]:
    """Return the options whose text is asserted. One that appears only inside a longer option's text does not count."""
    spans = []
    for key, option in options.items():
        if words := re.findall(r"[^\W_]+", option):
            pattern = r"(?<![\w-])" + r"[\W_]+".join(map(re.escape, words)) + r"(?!\w)"
            spans += [(*match.span(), key) for match in re.finditer(pattern, text, re.I)]
    outermost = [
        (a, b, key) for a, b, key in spans if not any(c <= a and b <= d and d - c > b - a for c, d, _ in spans)
    ]
    return {key for start, end, key in outermost if not _is_denied(text, start, end)}


def parse_as_pathmmu(response: str, options: dict[str, str]) -> str | None:
    """PathMMU's official rules, faults and all, for comparison with published figures. None is where they guess."""
    for mark in ",.!?;:'":
        response = response.strip(mark)
    padded = f" {response} "
    by_text = {key: text.lower() for key, text in options.items()} if len(padded.split()) > 5 else {}
    for haystack, needles in (
        (padded, {key: f"({key})" for key in options}),
        (padded, {key: f" {key} " for key in options}),
        (padded.lower(), by_text),
    ):
        places = {key: haystack.rfind(needle) for key, needle in needles.items() if needle in haystack}
        if places:
            return max(places, key=places.__getitem__)
    return None
