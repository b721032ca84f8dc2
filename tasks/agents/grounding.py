"""Checks on a model's free text: it may not lean on a stain the slide lacks, or on a field nobody viewed."""

import re
from collections.abc import Collection

from slideseek.models.structured import UnusableReplyError

_IMMUNOSTAINS = (
    r"immuno(?:histochem|stain|reactiv|positiv|negativ|peroxidase)\w*|IHC|DAB|CD ?\d+\w?|CK ?\d+"
    r"|Ki-?67|MIB-?1|TTF-?1|p(?:16|40|53|63)|HER-?2|(?-i:ER|PR)|S-?100|SOX-?10|GFAP|CDX-?2|PAX-?8|GATA-?3|PD-?L1"
    r"|napsin|synaptophysin|chromogranin|vimentin|desmin|melan-?a|HMB-?45|AMACR|e-cadherin"
    r"|(?:pan-?)?cytokeratins?"
)
_SPECIAL_STAINS = (
    r"(?-i:PAS|GMS|AFB)|trichrome|congo red|giemsa|ziehl|alcian|mucicarmine|reticulin stain|gram stain|silver stain"
    r"|prussian blue|warthin.starry|van gieson"
)
_HAEMATOXYLIN_EOSIN = r"H ?(?:&|and|\+) ?E|(?-i:HE)|eosin"
_IMMUNO, _SPECIAL, _ROUTINE = (
    re.compile(rf"\b(?:{names})\b", re.I) for names in (_IMMUNOSTAINS, _SPECIAL_STAINS, _HAEMATOXYLIN_EOSIN)
)
_ADVICE = re.compile(
    r"\b(recommend\w*|advis\w*|consider|should|would|could|may help|needed|required?s?|pending|to confirm)\b", re.I
)
_SENTENCE_END = re.compile(r"(?<=[.;!?])\s+|\n+")
_FIELD_ID = re.compile(r"\bF\d+(?:\.\d+)?\b")


def split_stain_claims(text: str, stain: str | None) -> tuple[str, list[str]]:
    """Return the text without its claims about other stains, and those claims. Advice to order a stain stays."""
    sentences = _SENTENCE_END.split(text.strip())
    flagged = [sentence for sentence in sentences if stain and _claims_other_stain(sentence, stain)]
    return " ".join(sentence for sentence in sentences if sentence not in flagged), flagged


def _claims_other_stain(sentence: str, stain: str) -> bool:
    if _ADVICE.search(sentence):
        return False
    given = _letters(stain)
    # On an immunostain, the antibody may go by a name that is not the one given.
    patterns = [_SPECIAL, _ROUTINE] if _IMMUNO.search(stain) else [_SPECIAL, _IMMUNO]
    if not any(pattern.search(stain) for pattern in (_IMMUNO, _SPECIAL, _ROUTINE)):
        return False  # a stain that this module does not know
    if _ROUTINE.search(stain):
        patterns = [pattern for pattern in patterns if pattern is not _ROUTINE]
    return any(_letters(name) not in given for pattern in patterns for name in pattern.findall(sentence))


def _letters(text: str) -> str:
    return re.sub(r"\W", "", text).lower()


def require_viewed(viewed: Collection[str], cited: Collection[str], *texts: str) -> None:
    """Object to any field id, listed or mentioned in passing, that is not among those viewed."""
    # "F2" alone is also a fibrosis stage, so only a full id counts in prose.
    mentioned = {name for text in texts for name in _FIELD_ID.findall(text) if "." in name}
    if unknown := sorted((mentioned | set(cited)) - set(viewed)):
        raise UnusableReplyError(f"cited {', '.join(unknown[:5])}, which no model has described")
