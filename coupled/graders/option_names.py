"""Recognises an option where a reply names it, by its label or by its text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from coupled.graders.statements import BOX, END_BOX, tidy, unwrap

NOUN = r"(?:option|choice|letter|answer|alternative|number|label|symbol)"
_GREEK_NAMES = "alpha beta gamma delta epsilon zeta eta theta iota kappa"
_GREEK = dict(zip(_GREEK_NAMES.split(), "αβγδεζηθικ", strict=True))
_STAND_IN = 0xA000  # rare letters that replace labels such as "$" and "*", which are markup too

_LEAD = re.compile(rf"(?P<noun>(?:the )?{NOUN} ?:? ?#?)?(?P<open>[(\[{{<\"']{{1,2}} ?)?", re.I)
_CLOSE = re.compile(r" ?[)\]}>\"']{1,2}")
_JOINED = re.compile(
    r"[A-Za-z0-9_α-ω+#^/=°%]|[-'.]\w|,\d| ?[=+×^] ?\w"
)  # "B12", "C++", "D-day", "1.5", "A = 3"
_SEPARATOR = re.compile(r"[.:,-]? ?(?:[-–—] )?[(\"']?")
_NEXT_WORD = re.compile(r" (\w+)")
_ARTICLE = re.compile(r"(?:the|an?) |[\"']", re.I)
_CLAUSE_END = re.compile(
    rf"[\"']?(?:$|[\n;!?{END_BOX}<。]|[.,:](?!\d)| \(| [-–—] | (?:because|since|as|which|or|and|is|not)\b)",
    re.I,
)
# A bare label is followed by one of these, if by a word at all: "A because", but not "A magnet".
_AFTER_LABEL = re.compile(
    "is|because|since|as|and|or|which|but|for|with|given|due|based|not|seems|appears|here|in|rather|instead"
    "|then|though|although|so|if|from|after|by|according|matches|fits|makes|satisfies|meets|ist|est|es"
)
_AFTER_A = ("The", "This", "It", "I", "Explanation", "Because", "would", "best")
_AFTER_NON_WORD = re.compile(r"was|would|should|must|best|correct|i|the|\w+ly|[A-Z0-9].*")


@dataclass(frozen=True)
class Mention:
    place: int | None  # in the order shown; None for a letter that was not offered
    end: int
    marked: bool = False  # "(B)", "B)" or "option B", as against a bare "B"
    labelled: bool = True
    quoted: bool = False  # the option's text is there

    @property
    def bare(self) -> bool:
        return not (self.marked or self.quoted)


class Options:
    """The options of one question, as they were shown."""

    def __init__(self, labels: Sequence[str], texts: Sequence[str]) -> None:
        self._symbols = {x: chr(_STAND_IN + i) for i, x in enumerate(labels) if not x.isalnum()}
        self.labels = [self._symbols.get(label, label) for label in labels]
        self._places = {label.lower(): place for place, label in enumerate(self.labels)}
        self.lettered = all(len(label) == 1 and "a" <= label.lower() <= "z" for label in labels)
        self.texts = [_plain(unwrap(text)).rstrip(".").lower() for text in texts]
        names = "|".join(map(re.escape, sorted(self.labels, key=len, reverse=True)))
        self.pattern = f"(?:{names}|[A-Z])" if self.lettered else f"(?:{names})"
        self._label = re.compile(self.pattern, re.I)

    def clean(self, text: str) -> str:
        """A reply without markup, ready for `read`."""
        text = unwrap(self._replace_symbols(text))
        if "α" in self._places:
            text = re.sub(rf"\\({'|'.join(_GREEK)})\b", lambda name: _GREEK[name[1]], text)
            text = re.sub(rf"(?im)({'|'.join(_GREEK)})\b", self._spell_greek, text)
        return _plain(re.sub(rf"(\*\*|__)({self.pattern})\1", r"(\2)", text))

    def read(self, text: str, start: int) -> Mention | None:
        """The option that is named at `start`. Of a label and an option's text, the longer wins."""
        label, quoted = self._read_label(text, start), self._read_text(text, start)
        if label and not (quoted and (quoted.end > label.end or label.place is None)):
            return label
        return quoted

    def _read_label(self, text: str, start: int) -> Mention | None:
        lead = _LEAD.match(text, start)
        assert lead
        label = self._label.match(text, lead.end())
        if not label:
            return None
        place, end = self._places.get(label[0].lower()), label.end()
        close = _CLOSE.match(text, end)
        if close and (lead["open"] or close[0] in (")", "]")):
            end = close.end()
        elif lead["open"] and not text.startswith((".", ":", ","), end):
            return None
        marked = bool(lead["noun"]) or end > label.end()
        if place is not None and (after := self._skip_text(text, end, place, marked)):
            return Mention(place, after, marked, quoted=True)
        if end == label.end() and _JOINED.match(text, end) and not self._pair(text, end):
            return None
        if not marked and not _stands_alone(label[0], text, end):
            return None
        return Mention(place, end, marked) if place is not None or label[0].isupper() else None

    def _pair(self, text: str, end: int) -> bool:
        """As in "A/B"."""
        return text.startswith("/", end) and text[end + 1 : end + 2] in self.labels

    def _skip_text(self, text: str, start: int, place: int, marked: bool) -> int | None:
        """Where the option's own text ends, if it follows its label."""
        gap = _SEPARATOR.match(text, start)
        assert gap
        if not marked and (not gap[0] or (" " not in gap[0] and text[start - 1].isdigit())):
            return None
        option = self.texts[place]
        for begin in (gap.end(), gap.end() - 1):
            end = begin + len(option)
            follows = option and begin >= start and text[begin:end].lower() == option
            if follows and not text[end : end + 1].isalnum():
                return end + (begin == gap.end() and gap[0].endswith(("(", '"', "'")))
        return None

    def _read_text(self, text: str, start: int) -> Mention | None:
        article = _ARTICLE.match(text, start)
        found = [
            (begin + len(option), text[begin : begin + len(option)], place)
            for begin in ([start, article.end()] if article else [start])
            for place, option in enumerate(self.texts)
            if option
            and text[begin : begin + len(option)].lower() == option
            and _CLAUSE_END.match(text, begin + len(option))
        ]
        if not found:
            return None
        end, _, place = max(found)
        twins = sum(other == end for other, _, _ in found) > 1
        return Mention(None if twins else place, end, labelled=False, quoted=True)

    def _spell_greek(self, name: re.Match[str]) -> str:
        """The word "beta" names a label, unless the word is part of another or of an option."""
        word, before = name[1].lower(), name.string[max(name.start() - 1, 0) : name.start()]
        return name[0] if before.isalnum() or any(word in text for text in self.texts) else _GREEK[word]

    def _replace_symbols(self, text: str) -> str:
        if not self._symbols:
            return text
        symbol = "|".join(map(re.escape, self._symbols))
        pairs = [("**", "**"), *zip("([{$`\"'", ")]}$`\"'", strict=True)]
        wrapped = "|".join(rf"(?<={re.escape(a)})\\?(?:{symbol})(?={re.escape(b)})" for a, b in pairs)
        opens = r"(?:(?<![^\s:：>])(?!\*\*\*)|(?<=\s\*\*)|(?<=^\*\*))"
        alone = rf"{opens}\\?(?:{symbol})(?=[.,:;)]?(?:\*\*)?\.?(?:\s|$)|</)"

        def replace(found: re.Match[str]) -> str:
            label, start, end = found[0].lstrip("\\"), found.start(), found.end()
            place = ord(self._symbols[label]) - _STAND_IN
            opens_line = label in "#*" and text[max(start - 1, 0) : start] in ("", "\n")
            if opens_line and re.match(r" \S", text[end : end + 2]):  # a heading or a bullet
                option = self.texts[place]
                rest = text[end : end + len(option) + 6].lower().lstrip(" (-")
                if not rest.startswith((option, "is ")):
                    return found[0]
            if text[max(start - 2, 0) : start] == "**" and text[max(start - 3, 0) : start - 2].isalnum():
                return found[0]
            return self._symbols[label]

        return re.sub(f"{wrapped}|{alone}", replace, text)


def _stands_alone(label: str, text: str, end: int) -> bool:
    """Whether a bare label is one, and no article, pronoun or count."""
    word = _NEXT_WORD.match(text, end, end + 30)
    if not word or _AFTER_LABEL.fullmatch(word[1]):
        return True
    if label in ("a", "A", "i", "I") or label.isdigit():
        return label == "A" and word[1] in _AFTER_A
    return bool(_AFTER_NON_WORD.fullmatch(word[1]))


def _plain(text: str) -> str:
    text = re.sub(r"[*$]|(?<![^\W_])_+|(?<!_)_++(?![^\W_])|\\(?=[ ,;%])", "", text)
    return tidy(re.sub(r"(?m)^ ?(?:#{1,3}|[-•>]) ", "", text).replace(f"{BOX} ", BOX))
