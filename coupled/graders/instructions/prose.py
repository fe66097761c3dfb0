"""Counts sentences and words and tells the language, with no download and no randomness."""

import re
from functools import cache, lru_cache
from pathlib import Path

from langdetect import DetectorFactory, LangDetectException
from langdetect.detector_factory import PROFILES_DIRECTORY

_PROFILES = sorted(Path(PROFILES_DIRECTORY).iterdir())  # one for each language
_TITLES = set("mr mrs ms dr prof st vs gen gov sen rep rev lt col sgt mt".split())  # noqa: SIM905
_SHORTENED = "jr sr inc co corp ltd ft ave jan feb aug sept sep oct nov dec"
_INITIALS = "u.s u.k u.n u.s.a a.m p.m ph.d d.c l.a n.y"
_ABBREVIATIONS = {*_SHORTENED.split(), *_INITIALS.split()}
_OPENERS = set("the it he she they we i this these but however in there if while".split())  # noqa: SIM905
_WORD_PARTS = re.compile(r"""[^\s,;:!?()\[\]{}<>"“”@#$%&*]+""")
_CLITIC = re.compile(r"(?i)(?<=\w)(?=(?:n't|'s|'m|'d|'ll|'re|'ve)\b)|--|\.\.\.|[‘’]")


def count_capital_words(text: str) -> int:
    """As in the Penn Treebank, a hyphen joins, and a clitic is a word: "I'M" counts twice."""
    return sum(word.isupper() for word in _WORD_PARTS.findall(_CLITIC.sub(" ", text)))


def count_sentences(text: str) -> int:
    tokens = text.split()
    return sum(map(_ends_sentence, tokens, tokens[1:])) + bool(tokens)


def _ends_sentence(token: str, following: str) -> bool:
    bare = token.rstrip("\"')]}*”’")
    if bare.endswith(("!", "?")):
        return True
    if not bare.endswith(".") or bare.endswith(".."):
        return False
    word = bare[:-1].lstrip("\"'([{*“‘").lower()
    opens = following.istitle() and following.lower() in _OPENERS
    if word in _TITLES or word in _ABBREVIATIONS:
        return opens and word not in _TITLES
    if len(word) == 1 and word.isalpha() and (bare[-2].isupper() or following.islower()):  # an initial
        return not following[0].isalpha() or opens
    return not (word.isdigit() and following[0].islower())


def is_in_language(text: str, language: str) -> bool:
    """A text with no letters to go by counts as being in any language, as in the reference checker."""
    return _language(text[:10_000]) in (None, language, f"{language}-cn", f"{language}-tw")


def languages() -> set[str]:
    return {path.name for path in _PROFILES} | {"zh"}


@lru_cache(maxsize=64)
def _language(text: str) -> str | None:
    detector = _factory().create()
    detector.append(text)
    try:
        return detector.detect()
    except LangDetectException:
        return None


@cache
def _factory() -> DetectorFactory:
    """Our own, since the library's shared one is unseeded and loads profiles in the disk's order."""
    factory = DetectorFactory()
    factory.load_json_profile([path.read_text("utf-8") for path in _PROFILES])
    factory.set_seed(0)
    return factory
