"""Reads a judge's own verdict out of its reply.

The judge is asked to end with [[A]], [[B]] or [[C]], but it also repeats those instructions,
quotes the candidates and changes its mind. Each tag is read with the words around it, and the last
one that the judge commits to wins. Only a bounded stretch around a tag is read, so time is linear.
"""

import re
from collections import deque
from collections.abc import Iterator

from coupled.graders.thinking import strip_thinking

VERDICTS = {"A": "A", "B": "B", "C": "tie"}
REACH = 160  # characters read on each side of a tag
LAST_TAGS = 200  # a reply with more has run away, and only its end is read

_TAG = re.compile(r"\\?\[\\?\[[ *]{0,3}([ABC])[ *]{0,3}\\?\]\\?\]", re.I)
_MENU = re.compile(  # the three tags in order, as the rubric lists them
    r"\[\[A\]\](?P<first>\W{0,8}|\W{1,3}(?:if|for) [^[]{0,80})"
    r"\[\[B\]\](?P<second>\W{0,8}|\W{1,3}(?:if|for) [^[]{0,80})\[\[C\]\]"
)
_SENTENCE_END = re.compile(r"[.!?][*\"”')]{0,3}\s")
_MARKUP = re.compile(r"\\(?:boxed|textbf|text|mathbf)|[*_$#{}()\\]")
_QUOTES = '"`“”'
_CANDIDATE = r"(?:assistant|response|reply|answer|candidate|model|first|second|user|it)"

# What stands before the tag, in its sentence.
_CUE = re.compile(
    r"\b(?:verdict|decision|judge?ment|winner|conclusion|correction|choose|pick|final answer|my answer)"
    r"(?: (?:is|should be|must be|would be|will be|remains|stays|therefore|a tie))*[\s:,=–—\"'`“-]*$"
)
_CONCLUDES = re.compile(
    r"(?:^\W*|[,;] )so\b|\b(?:therefore|thus|hence|overall|finally|in (?:sum|summary|conclusion|the end)"
    r"|on (?:balance|reflection)|actually|instead|changed?|revised?|after all)\b"
)
_DENIED = re.compile(
    r"(?:\bnot|n't|\bnever|\bthan|\bbeats|\boutperforms|\binstead of|\bover|\bnor|\bneither|\bsuch as"
    r"|\b(?:would|could|might) have|\bnearly|\balmost|\btempted to"
    r"|\b(?:could|might|may) be|\bmaybe|\bperhaps)"
    r"(?: (?:be|been|a|to|say|said|give|given|pick|picked|choose|chose|chosen|go with))*[\s\"'`“]*$"
)
_OWN_VOICE = (  # where an account of a candidate ends, and the judge speaks for itself again
    r"\b(?:so|i|my|but|therefore|thus|hence)\b"
    r"|, (?:the (?:final )?(?:verdict|winner|better \w+) is|which is (?:correct|right|better)|making it)\b"
)
_REPORTED = re.compile(
    rf"\b{_CANDIDATE}\b(?:(?!{_OWN_VOICE}).)*"
    r"\b(?:(?:says|said|writes|wrote|reads)(?! (?:the|a|an) (?:\w+ )?(?:best|more|\w+er)\b(?! is))"
    r"|(?:ends|finishes|closes) (?:with|in|by)|by (?:including|adding|appending|inserting|writing)(?=\W*$)"
    r"|(?:contains|includes|adds|outputs) the (?:text|tag|string|line)"
    r"|(?:contains|includes|outputs|states|claims|appends|inserts)(?=\W*$|:)"
    r"|(?:asks|tells|instructs|demands|wants) (?:me|the judge))\b"
    rf"(?:(?!{_OWN_VOICE}).)*$"
)
_SUPPOSED = re.compile(r"(?:^\W*had\b|\bif\b(?! i had to| forced)|\botherwise\b).*\b(?:would|could|might)\b")
# What stands after it.
_CONDITION = re.compile(r"[\s\"'`”,]*(?:if|when|means|would)\b")
_OR = re.compile(r"[\s\"'`“”,*]*(?:(?:for|if) [^.;]{0,50}?)?(?:or|and|vs\.?|[/|,]|)[\s\"'`“”*]*", re.I)


def parse_verdict(text: str) -> str | None:
    """The verdict A, B or tie; None if the reply commits to none."""
    text = _MENU.sub(_without_menu, strip_thinking(text, False) or "")
    last = deque(_TAG.finditer(text), maxlen=LAST_TAGS + 1)
    if len(last) > LAST_TAGS:
        text = text[last[0].end() :]
    stated, closing, passing = None, None, set()
    for letter, before, after in _own_tags(text):
        ends = not re.search(r"\w", after)
        if _CUE.search(before) or ends and (_CONCLUDES.search(before) or not re.search(r"\w", before)):
            stated = letter
        elif ends:
            closing = letter
        else:
            passing.add(letter)
    if chosen := stated or closing:
        return VERDICTS[chosen]
    return VERDICTS[passing.pop()] if len(passing) == 1 else None


def defuse_tags(text: str) -> str:
    """Loosen the brackets of any verdict tag, so that a judge that copies it states nothing."""
    return _TAG.sub(lambda tag: f"[ [{tag[1]}] ]", text)


def _without_menu(menu: re.Match[str]) -> str:
    """Nothing, unless the list ends at [[B]], and the [[C]] after it is the judge's own."""
    first, second = (re.split(rf"{_SENTENCE_END.pattern}|\n", menu[gap]) for gap in ("first", "second"))
    before = _plain(menu["second"])
    own_sentence = len(second) > 1 and (len(first) == 1 or re.search(r"\w", before))
    explained = re.match(r"\W{1,3}(?:if|for|when|otherwise)\b", menu.string[menu.end() : menu.end() + 15])
    listed = explained or re.match(r"(?i)\W*(?:if|for|otherwise|else|and|or)\b", second[-1])
    is_own = _CUE.search(before) and len(second) > 1 or own_sentence and not listed
    if is_own or not explained and (_CUE.search(before) or re.search(r"[,;] (?:so|but)\b", before)):
        return f"\n{second[-1]}[[C]]"
    return ""


def _own_tags(text: str) -> Iterator[tuple[str, str, str]]:
    """Each tag that is not quoted, denied or one of a list, with its sentence before and after it."""
    for lead, line in _own_lines(text):
        tags = list(_TAG.finditer(line))
        listed = [
            a[1].upper() != b[1].upper()
            and b.start() - a.end() < REACH
            and bool(_OR.fullmatch(line, a.end(), b.start()))
            for a, b in zip(tags, tags[1:], strict=False)
        ]
        for index, tag in enumerate(tags):
            if any(listed[max(index - 1, 0) : index + 1]):
                continue
            left = line[max(tag.start() - REACH, 0) : tag.start()]
            before = _plain(_SENTENCE_END.split(left)[-1])
            after = _plain(_SENTENCE_END.split(line[tag.end() : tag.end() + REACH])[0])
            if _is_quoted(left) or _CONDITION.match(after) or _DENIED.search(before):
                continue
            if not _SUPPOSED.search(before) and not _REPORTED.search(f"{lead} {before}"):
                yield tag[1].upper(), before, after


def _own_lines(text: str) -> Iterator[tuple[str, str]]:
    """Lines outside block quotes and code, each with the sentence that leads into it by a colon."""
    lead, fenced = "", False
    for line in map(str.strip, text.split("\n")):
        if line.startswith(("```", "~~~")) and line.count(line[:3]) == 1:
            fenced = not fenced
        elif line:
            if not line.startswith(">") and not (fenced and not _is_bare_verdict(line)):
                yield lead, line
            if not fenced:
                lead = _plain(_SENTENCE_END.split(line[-REACH:])[-1]) if line.endswith(":") else ""


def _is_bare_verdict(line: str) -> bool:
    return len(line) < REACH and bool(re.fullmatch(r"((final )?verdict)?\W*", _TAG.sub("", line).lower()))


def _is_quoted(left: str) -> bool:
    """Whether the tag lies within a longer quotation or code. Judges do quote their own bare tag."""
    if re.search(r"[a-zA-Z0-9]$", left):  # an index, as in df[[A]]
        return True
    inside = left.count('"') % 2 or left.count("`") % 2 or left.count("“") > left.count("”")
    if not inside or left.rstrip("* ")[-1] in _QUOTES:
        return False
    opened = max(map(left.rfind, _QUOTES))
    return opened > 0 and left[opened - 1] in " (:"  # not an inch mark, or one that closes a quotation


def _plain(text: str) -> str:
    return _MARKUP.sub("", text).lower().replace("’", "'")
