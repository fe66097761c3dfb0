"""Separates a reply from the thinking that comes before it."""

import re
from collections.abc import Sequence

from coupled.graders.protocol import Reply
from coupled.records.errors import note

MESSAGE_END = "<|end|>"  # closes the thinking and the reply alike, where each is a message of its own

_NAMES = "think|thinking|thought|reasoning|scratchpad|seed:think"
_CLOSE = (
    rf"</(?:{_NAMES})>|\[/THINK\]|◁/think▷|<channel\|>|<\|(?:end_of_thought|END_THINKING|inner_suffix|content)\|>"
    r"|<\|channel\|>final(?: ?<\|constrain\|>\w{1,20})? ?<\|message\|>"
)
_OPEN = (
    rf"<(?:{_NAMES})>|\[THINK\]|◁think▷|<\|channel>(?:thought)?"
    r"|<\|(?:begin_of_thought|START_THINKING|inner_prefix|think)\|>|<\|channel\|>(?:\w{1,20}<\|message\|>)?"
)
_TAG = re.compile(f"{_CLOSE}|(?P<open>{_OPEN})", re.I)
_AROUND_REPLY = re.compile(
    r"<\|(?:(?:begin|end)_of_solution|(?:START|END)_RESPONSE|end|return)\|>|<\|(?:start|begin)\|>(?:assistant)?"
    r"|<turn\|>"
)
# What is left of gpt-oss's channels in text that was decoded without special tokens.
_BARE_ANALYSIS = re.compile(r"analysis(?:.*assistantfinal|(?P<open>[A-Z][a-z]*(?:[:,'’]| (?!=)|$)))", re.S)
# The tokens that set thinking apart, by family. A vocabulary that has a row's first two is of that family.
_MARKS = (
    ("<|channel|>", "<|message|>", "<|constrain|>", "<|start|>", MESSAGE_END),  # gpt-oss
    ("<|think|>", "<|content|>", "<|begin|>", MESSAGE_END),  # Solar Open
    ("<|channel>", "<channel|>"),  # Gemma 4
    ("<|inner_prefix|>", "<|inner_suffix|>"),  # Apertus
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    *((f"<{name}>", f"</{name}>") for name in _NAMES.split("|")),
)


def strip_thinking(text: str, thinking_open: bool = False) -> str | None:
    """The reply without its thinking, or None if the thinking never ends.

    `thinking_open` says that the prompt opened the block. A closing tag with no opening one means
    the same, so all that stands before it is dropped. Text with no tag comes back unchanged.
    """
    if bare := _BARE_ANALYSIS.match(text):
        return None if bare["open"] else text[bare.end() :]
    kept: list[str] = []
    inside, start = thinking_open, 0
    for tag in _TAG.finditer(text):
        if tag["open"]:
            if not inside:
                kept.append(text[start : tag.start()])
            inside = True
        else:
            if not inside:
                kept.clear()
            inside, start = False, tag.end()
    if inside:
        return None
    if start == 0:
        return text
    rest = _AROUND_REPLY.sub("", "".join([*kept, text[start:]]))
    body = rest.lstrip()
    return rest[rest.rfind("\n", 0, len(rest) - len(body)) + 1 :]  # keeps the indent of the first line


def opens_thinking(prompt: str) -> bool:
    """Whether a rendered prompt ends with a tag that opens a thinking block."""
    end = prompt.rstrip()[-80:]
    return any(tag["open"] and tag.end() == len(end) for tag in _TAG.finditer(end))


def marks_in(pieces: Sequence[tuple[str, bytes] | None]) -> dict[int, str]:
    """The tokens of a vocabulary that `strip_thinking` must see, by id. Decoding may not drop them."""
    known = {mark.encode() for marks in _MARKS for mark in marks}
    ids = {piece[1].decode(): index for index, piece in enumerate(pieces) if piece and piece[1] in known}
    families = [marks for marks in _MARKS if marks[0] in ids and marks[1] in ids]
    return {ids[mark]: mark for marks in families for mark in marks if mark in ids}


def lost_its_marks(reply: Reply) -> bool:
    """Whether this is Gemma 4's thought channel without its special tokens, whose end cannot be found."""
    lost = reply.chat and re.match(r"thought\n(?!\s*$|\n)", reply.text) and not _TAG.search(reply.text)
    if not lost or (reply.question.target or "").casefold() == "thought":
        return False
    note(
        'Replies that open with the line "thought" get no score. They look like thinking whose marks were '
        "dropped, as an earlier release did for Gemma 4, so nothing tells where the answer starts. "
        "Generate them again, in a new `out` folder."
    )
    return True
