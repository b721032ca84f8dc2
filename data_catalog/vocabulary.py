"""Decides whether two wordings name the same diagnosis, respecting negation, site and subtype."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from slideseek.configs.base import Settings, merged, read_yaml

Category = Literal["normal", "benign", "premalignant", "malignant"]

_SPELLINGS = {
    r"tumours?|tumors": "tumor",
    r"oesophag": "esophag",
    r"\bcancer\b|\bcarcinomas\b": "carcinoma",
    r"\bscc\b": "squamous cell carcinoma",
    r"\brcc\b": "renal cell carcinoma",
    r"\bsquamous carcinoma": "squamous cell carcinoma",
    r"\bno special type": "nst",
    r"\bnon[- ]": "non",
    r"\bnot otherwise specified|['\u2019]s?\b": "",
}
_FILLER = frozenset({"of", "the", "a", "an", "tissue", "mucosa", "parenchyma"})
# Each of these changes what a diagnosis is, so both wordings must have it or neither.
_DECISIVE = frozenset(
    {"situ", "noninvasive", "nonsmall", "benign", "borderline", "metastatic", "metastasis", "signet", "normal"}
    | {"squamous", "neuroendocrine", "lobular", "papillary", "clear", "adenoma", "carcinoma", "adenocarcinoma"}
    | {"endometrioid", "serous", "hepatocellular", "urothelial"}
)
_HARMLESS_WITH = {"papillary": {"urothelial", "serous", "transitional"}, "benign": {"normal", "adenoma", "oncocytoma"}}
_NEGATION = re.compile(r"\b(no|not|without|negative for|free of|rather than|unlikely|absence of|exclud\w+|rule out)\b")
_NEGATED_AFTER = re.compile(r"\b(not (seen|identified|present|found|favou?red)|ruled out|excluded|absent|unlikely)\b")
_CLAUSE = re.compile(r"[;.\n(),]|\bbut\b")
_HEDGE = re.compile(r"\b(or|versus|vs)\b|/")
_CATEGORIES: dict[Category, str] = {
    "normal": r"^(synthetic )?(normal|unremarkable)",
    "premalignant": r"in situ|dysplasia|borderline|(tubular|villous) adenoma",
    "benign": r"^benign|adenoma\b|polyp|hyperplasia|oncocytoma|nevus|naevus|lipoma|h(a)?emangioma|leiomyoma",
    "malignant": r"carcinoma|sarcoma|melanoma|lymphoma|blastoma|malignan|seminoma|leuk(a)?emia|mesothelioma|carcinoid",
}


class _Site(Settings):
    aliases: tuple[str, ...] = ()
    diagnoses: dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class Term:
    name: str
    site: str
    wordings: tuple[frozenset[str], ...]


def normalised(text: str) -> str:
    text = text.casefold().replace("_", " ")
    for pattern, plain in _SPELLINGS.items():
        text = re.sub(pattern, plain, text)
    return text


def affirmed(text: str) -> str:
    """Return what a text asserts: its clauses, less whatever they negate."""
    clauses = (clause for clause in _CLAUSE.split(normalised(text)) if not _NEGATED_AFTER.search(clause))
    return " ; ".join(_NEGATION.split(clause)[0] for clause in clauses)


def category_of(name: str) -> Category | None:
    """Return None when the name alone does not tell."""
    text = affirmed(name)
    return next((category for category, pattern in _CATEGORIES.items() if re.search(pattern, text)), None)


class Vocabulary:
    def __init__(self, extra: Path | None = None) -> None:
        """`extra` is a file of the same form as diagnoses.yaml, whose entries are added."""
        values = merged(read_yaml(Path(__file__).with_name("diagnoses.yaml")), read_yaml(extra) if extra else {})
        sites = {name.lower(): _Site.checked(entry) for name, entry in values.items()}
        self._site_of = {word: name for name, site in sites.items() for word in (name, *site.aliases)}
        self._site_words = re.compile(rf"\b({'|'.join(map(re.escape, self._site_of))})\b")
        self.terms = [
            Term(name, site, tuple(self._words(text) for text in (re.sub(r"\(.*\)", "", name), *others)))
            for site, entry in sites.items()
            for name, others in entry.diagnoses.items()
        ]

    def sites_in(self, text: str) -> set[str]:
        found = {self._site_of[word] for word in self._site_words.findall(normalised(text))}
        return found - {"uterus"} if "cervix" in found else found  # "uterine cervix"

    def _words(self, text: str) -> frozenset[str]:
        return frozenset(re.findall(r"[^\W_]+", self._site_words.sub(" ", normalised(text)))) - _FILLER

    def identify(self, text: str, site: str | None = None) -> Term | None:
        """Return the one diagnosis that a text asserts. `site` is the case's, for a text that names none."""
        said = affirmed(text)
        words, named = self._words(said), self.sites_in(said)
        sites = named or self.sites_in(site or "")
        fitting = [
            (len(wording), term)
            for term in self.terms
            for wording in term.wordings
            if wording <= words and (not sites or term.site in sites) and not _differs(words, term)
            if named or wording != {"carcinoma"}  # "colorectal carcinoma" is a diagnosis; "carcinoma" is not
        ]
        # A named subtype outranks its parent. With no site to go by, or a choice offered, only one may fit.
        longest = max((size for size, _ in fitting), default=0)
        best = {term for size, term in fitting if size == longest or _HEDGE.search(said)}
        return best.pop() if len(best) == 1 else None

    def same(self, answer: str, truth: str, site: str | None = None) -> bool:
        """A truth that the vocabulary lacks, or that is more specific than its entry, must be named in full."""
        said, wanted = affirmed(answer), self._words(affirmed(truth))
        if self._words(answer) == self._words(truth) and self.sites_in(answer) == self.sites_in(truth):
            return True
        listed = (term for term in self.terms if term.name.casefold() == truth.casefold())
        term = self.identify(truth, site) or next(listed, None)
        if term and any(
            wanted <= wording | term.wordings[0] | {"nst", "pannet", "wilms", "tumor"} for wording in term.wordings
        ):
            return self.identify(answer, term.site) == term
        words, sites = self._words(said), self.sites_in(said)
        same_site = not sites or sites <= (self.sites_in(truth) | self.sites_in(site or ""))
        return (
            bool(wanted) and wanted <= words and same_site and not ((words - wanted) & _DECISIVE or _HEDGE.search(said))
        )


def _differs(words: frozenset[str], term: Term) -> bool:
    extra = (words & _DECISIVE).difference(*term.wordings)
    if any("adenocarcinoma" in wording for wording in term.wordings):
        extra -= {"carcinoma"}
    return any(not words & _HARMLESS_WITH.get(word, set()) for word in extra)


@cache
def builtin_vocabulary() -> Vocabulary:
    return Vocabulary()
