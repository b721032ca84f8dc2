"""NLTK's METEOR, which never runs without its synonym stage."""

import io
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import nltk
from nltk.corpus.reader.wordnet import WordNetCorpusReader
from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer
from nltk.translate.meteor_score import single_meteor_score

from slideseek.configs.errors import InputError

METHOD = f"NLTK {nltk.__version__} METEOR with WordNet, Treebank tokens, mean over captions"
_SYSTEM_FOLDER = Path("/usr/share/wordnet")  # Debian's wordnet-base


class _FolderWordNet(WordNetCorpusReader):  # type: ignore[misc]
    """WordNet's own files. Some packages omit `lexnames`, whose names METEOR never reads."""

    def __init__(self, folder: Path) -> None:
        nltk.data.path.append(str(folder))  # NLTK reads only under its data path
        with warnings.catch_warnings(action="ignore"):
            super().__init__(str(folder), None)

    def open(self, file: str) -> Any:
        return (
            io.StringIO("".join(f"{number} - 0\n" for number in range(45)))
            if file == "lexnames"
            else super().open(file)
        )

    def map_wn(self, version: str = "wordnet") -> None:
        """Only other languages need this mapping."""


@cache
def _wordnet(folder: Path | None) -> Any:
    if folder is None:
        with suppress(LookupError):
            nltk.corpus.wordnet.ensure_loaded()
            return nltk.corpus.wordnet
    root = (folder or _SYSTEM_FOLDER).absolute()
    places = (root, root / "dict", root / "wordnet", root / "corpora/wordnet")
    found = next((place for place in places if (place / "data.noun").exists()), None)
    if found is None:
        raise InputError(
            f"METEOR needs WordNet{f', and {folder} does not hold it' if folder else ''}. "
            "Run `python -m nltk.downloader wordnet`, or give its unpacked folder with --wordnet"
        )
    return _FolderWordNet(found)


def tokens(text: str) -> list[str]:
    return [
        token
        for sentence in PunktSentenceTokenizer().tokenize(text)
        for token in NLTKWordTokenizer().tokenize(sentence)
    ]


def meteor_scorer(folder: Path | None) -> Callable[[str, str], float]:
    """Return a function of the reference and the caption."""
    wordnet = _wordnet(folder)
    return lambda reference, caption: float(single_meteor_score(tokens(reference), tokens(caption), wordnet=wordnet))
