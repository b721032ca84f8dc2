"""Removes patient identifiers from text, by rule. It errs towards removing too much."""

import re
from collections.abc import Iterable
from pathlib import Path

from slideseek.tasks.curation.records import read_partition, write_partition

_WORD = r"(?:[^\W\d_a-zß-ÿ][\w'\u2019-]+|[A-Z]\.)"
_NOT_A_NAME = (
    r"(?!(?i:DOB|MRN|date|born|age|sex|id|record|accession|diagnosis|male|female|has|was|is|with|presents|history)\b)"
)
_NAME = rf"{_NOT_A_NAME}{_WORD}(?:,? (?:(?:van|von|de|der|da|al|el) )*{_NOT_A_NAME}{_WORD}){{0,3}}"
_GIVEN_NAMES = (
    "Ahmed|Ali|Alice|Amanda|Ana|Andrew|Ann|Anna|Anne|Anthony|Ashley|Barbara|Betty|Brian|Carlos|Carol|Charles|Chen"
    "|Christopher|Daniel|David|Deborah|Donna|Dorothy|Edward|Elena|Elizabeth|Emily|Emma|Fatima|Frank|George|Hans|Helen"
    "|Henry|Ivan|Jack|James|Jane|Jean|Jennifer|Jessica|John|Jose|José|Joseph|Juan|Karen|Kevin|Laura|Linda|Lisa|Luis"
    "|Margaret|Maria|María|Marie|Mark|Mary|Matthew|Mehmet|Michael|Michelle|Mohammed|Muhammad|Nancy|Olivia|Patricia"
    "|Paul|Peter|Priya|Richard|Robert|Ruth|Sandra|Sarah|Sofia|Steven|Susan|Thomas|Wei|William"
)
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?i:[a-z]{0,6})\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_NAMES = re.compile(
    rf"\b(?:(?:Mr|Mrs|Ms|Mx|Miss|Dr|Prof|MR|MRS|DR)\.? +"
    rf"|(?i:(?:patient|pt)\.?(?:'s)?(?: name)? *[:,]?|(?:sur|first |last )?name *:|named|signed(?: out)?(?: by)? *:?"
    rf"|(?:reported|reviewed|referred) by *:?|(?:pathologist|physician|surgeon) *:) *)({_NAME})"
    rf"|\b((?:{_GIVEN_NAMES})(?: {_NOT_A_NAME}{_WORD}){{1,2}})"
    rf"|\b({_WORD},? {_WORD})(?=(?:,| is| was| \() ?(?:an? )?(?:\d{{1,3}}[- ]?(?:year|y/?o)|(?i:DOB|MRN|born)\b))"
)
_TYPED_NAME = re.compile(r"(?i:\b(?:patient(?:'s)? name|name) *: *)([a-z][\w'-]+(?: [a-z][\w'-]+)?)")
_WITH_DIGITS = {
    "[DATE]": rf"\b(?:\d{{1,2}}(?P<mark>[./-])\d{{1,2}}(?P=mark)(?:\d\d){{1,2}}|\d{{4}}[./-]\d{{1,2}}[./-]\d{{1,2}}"
    rf"|{_DAY}[ -](?:of )?{_MONTH},?[ -](?:\d\d){{1,2}}|{_MONTH} {_DAY},? \d{{4}})\b"
    r"|(?i:(?<=dob)|(?<=born)|(?<=birth))[:.]? *(?:in |on )?\d{4,8}\b",
    "[ID]": r"(?i:\b(?:MRN|NHS|SSN|(?:medical )?record|accession|hospital|patient id|chart)"
    r"(?: (?:number|no|id))?\.? *[:#]* *[a-z]{0,4}-?\d[\w/-]{2,}(?: \d{3,})*)"
    r"|\b[A-Z]{1,4}-?\d{2,4}[-/:](?:[A-Z]{1,2}-)?\d{3,}[\w-]*|"
    r"\b\d{3}[- .]\d{2,3}[- .]\d{4}\b|\(\d{3}\) ?\d{3}-\d{4}|\b[A-Z]{0,3}\d{6,}\b",
    "[AGE OVER 89]": r"\b(?:9\d|1[01]\d)[- ]years?[- ]old\b",
}
_PATTERNS = {mark: re.compile(pattern) for mark, pattern in _WITH_DIGITS.items()}
_EMAIL, _DIGIT = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]*\w"), re.compile(r"\d")


def deidentify(texts: list[str], known: Iterable[str] = ()) -> list[str]:
    """A name found in any of a record's texts, or `known` from its table, is removed from all of them."""
    names = [
        next(filter(None, match.groups()))
        for text in texts
        for p in (_NAMES, _TYPED_NAME)
        for match in p.finditer(text)
    ]
    parts = {part for name in names for part in re.split(r"[ ,]+", name) if len(part) > 2 and part[0].isupper()}
    literal = {
        *names,
        *parts,
        *known,
        *(part for name in known for part in re.findall(r"[^\W\d_]{3,}", name) if " " in name),
    }
    ordered = "|".join(map(re.escape, sorted(literal, key=lambda name: (-len(name), name))))
    cleaned = []
    for text in texts:
        text = _EMAIL.sub("[EMAIL]", text) if "@" in text else text
        if _DIGIT.search(text):
            for mark, pattern in _PATTERNS.items():
                text = pattern.sub(mark, text)
        cleaned.append(re.sub(rf"(?<![\w\[])(?:{ordered})(?!\w)", "[NAME]", text, flags=re.I) if literal else text)
    return cleaned


def deidentify_partition(path: Path) -> int:
    """Return how many records changed."""
    records, changed = read_partition(path), 0
    for record in records:
        texts = [record.text, record.question, record.label]
        cleaned = deidentify(texts, record.identifiers)
        changed += cleaned != texts
        record.text, record.question, record.label = cleaned
        record.identifiers = []
    write_partition(path, records)
    return changed
