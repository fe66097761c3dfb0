"""Tells a reply that names one option from one that offers several or goes through the list."""

import re
from collections.abc import Iterator

from coupled.graders.option_names import NOUN, Mention, Options
from coupled.graders.statements import BOX, END_BOX, REACH

_CALLED_WRONG = re.compile(
    r"(?:, (?:which|but (?:this|that|it)))? "
    r"(?:(?:is|was|would be|seems)(?: also)? (?:wrong|incorrect|tempting)"
    r"|(?:is not|isn't|can't be|cannot be) (?:correct|right|it|the (?:\w+ )?answer))\b"
)
_GAP = re.compile(
    rf"[ :]{{0,3}}(?:\.\.\.|…|[-–—] )?[ \n]?(?:[✅✔✓👉➡→]\ufe0f? ?)?"
    rf"(?:(?:either|both|probably|clearly|maybe) )?{BOX}?",
    re.I,
)
_ALSO = re.compile(
    rf"{END_BOX}?(?:,? (?P<word>or|and|and/or|&)(?: maybe| possibly| perhaps)? | \(or |, ?| ?/ ?|-){BOX}?",
    re.I,
)
_GOES_ON = re.compile(r" (?!or\b|and\b|because\b|since\b|are (?:both )?(?:correct|right))\w")
STOPS = re.compile(rf"{END_BOX}?(?:$|\n|[.!](?:\s|$)|,? (?:because|since|as|not)\b)")
_ASIDE = re.compile(r"\b(?:explanation|because|other|others|why|reason(?:ing)?|incorrect|wrong)\b", re.I)


def mentions(text: str, options: Options) -> Iterator[tuple[int, Mention]]:
    """Each offered label in its own letter case, with its start."""
    names = "|".join(map(re.escape, options.labels))
    end = 0
    for found in re.finditer(rf"(?<![^\s])(?:(?i:{NOUN}) )?[(\[]?(?:{names})(?!\w)", text):
        mention = options.read(text, found.start()) if found.start() >= end else None
        if mention and mention.place is not None:
            end = mention.end
            yield found.start(), mention


def read_one(text: str, start: int, options: Options) -> Mention | None:
    """The option at `start`, with no place if it is the first of several."""
    gap = _GAP.match(text, start)
    assert gap
    mention = options.read(text, gap.end())
    if not mention or _CALLED_WRONG.match(text, mention.end):
        return None
    if "\n" in gap[0] and _opens_list(text, mention, options):
        return None
    also = _ALSO.match(text, mention.end)
    other = also and options.read(text, also.end())
    if not (also and other) or other.place == mention.place or other.labelled != mention.labelled:
        return mention
    several = also["word"] == "or" or not _GOES_ON.match(text, other.end)  # not "B, A is too soft"
    return Mention(None, other.end) if several else mention


def opens_with_answer(text: str, first: Mention, options: Options) -> bool:
    rest = text[first.end : first.end + REACH]
    set_off = text[first.end - 1] == ")" or (first.labelled and re.match(r"[.:,;]| [-–—(]", rest))
    if not (set_off or STOPS.match(rest)) or _opens_list(text, first, options):
        return False
    # "1. First we add" and "(a) The first part" open a list of the reply's own.
    as_shown = options.labels[0] in text[: first.end] and not text[0].isdigit()
    words = set(re.findall(r"\w{4,}|\d+", rest.partition("\n")[0].lower())[:3])
    echoes = text[0].isdigit() and any(words & set(re.findall(r"\w+", option)) for option in options.texts)
    if first.place == 0 and not (as_shown or first.quoted or echoes) and re.match(r"[.:]? \w", rest):
        return False
    return not re.match(
        r"[^\n.]{0,80} (?:is|[-–—]) (?:wrong|incorrect)|[:?] no\b|[.:]? (?i:incorrect|wrong)\b", rest
    )


def _opens_list(text: str, first: Mention, options: Options) -> bool:
    """Whether the reply goes through the options, so that the first of them is no answer."""
    if first.place is None or not first.labelled:
        return False
    rest = text[first.end : first.end + 5 * REACH]
    for start, mention in mentions(rest, options):
        between = rest[:start]
        if mention.place == first.place:
            return False
        if re.fullmatch(r"(?i)[\s.,;|]*(?:or )?", between):
            alike = mention.quoted == first.quoted or (first.quoted and mention.place == first.place + 1)
            return alike and not _CALLED_WRONG.match(rest, mention.end)
        if between.endswith("\n") and mention.labelled:
            own_line, _, below = between.partition("\n")
            alone = own_line in ("", ".") and (not first.quoted or bool(_ASIDE.search(below)))
            in_order = first.place == 0 and mention.place == 1
            return in_order and not alone and not re.search(r"(?i)\bothers?\b", below)
    return False


def ends_list(above: str, last: Mention, options: Options) -> bool:
    """Whether the lines above show the option before this one, and not this one."""
    places = [mention.place for start, mention in mentions(above, options) if above[start - 1] == "\n"]
    return bool(places) and last.place not in places and places[-1] == (last.place or 0) - 1
