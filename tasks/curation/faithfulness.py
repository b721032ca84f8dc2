"""Checks an LLM's answer against its source: it may reword, but not add or reverse a diagnosis or finding."""

import re

from slideseek.data_catalog.vocabulary import affirmed, normalised

_FINDING = re.compile(
    r"\b(?:\w{2,}(?:oma|omatous|itis|osis|plasia|plastic|pathy|trophy|cytes?|cytic|phils?|philic|blasts?|megaly)s?"
    r"|(?:malignan|benign|normal|atypi|invas|invad|metasta|necro|mito|pleomorph|hyperchrom|inflam|infect|ulcer|fibro"
    r"|calcif|h(?:a)?emorrh|o?edema|cyst|polyp|tumor|lesion|keratin|mucin|papill|squam|gland|spindl|nucleol|abscess"
    r"|fung|hyph|bacter|vir[au]|parasit|amyloid|infarct|thromb|neopla|grade|stage|situ|margin|nodul|pigment)\w*|\d+)\b"
)
_NOT_FINDINGS = {"diagnosis", "prognosis"}
_STEM = 7


def _findings(text: str) -> set[str]:
    return {
        word[:_STEM].rstrip("s") + word[_STEM:].rstrip("s")[-3:] * word.endswith(("oma", "omas"))
        for word in _FINDING.findall(text)
        if word not in _NOT_FINDINGS
    }


def unfaithfulness(answer: str, source: str) -> str | None:
    """Return why an answer cannot be kept."""
    said, known = _findings(normalised(answer)), _findings(normalised(source))
    if said - known:
        return "the answer adds a diagnosis or finding"
    asserted, true = _findings(affirmed(answer)), _findings(affirmed(source))
    if asserted - true or (said - asserted) & true:
        return "the answer reverses a finding"
    words, given = (set(re.findall(r"[^\W\d]{4,}", normalised(text))) for text in (answer, source))
    return None if said or len(words & given) * 2 > len(words) else "the answer does not draw on the source"
