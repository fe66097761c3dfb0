"""Separates a reply from the thinking that comes before it."""

import re

_NAMES = "think|thinking|thought|reasoning|scratchpad|seed:think"
_TAG = re.compile(
    rf"(?P<open><(?:{_NAMES})>|\[THINK\]|<\|begin_of_thought\|>|◁think▷|<\|START_THINKING\|>"
    r"|<\|channel\|>analysis<\|message\|>)"
    rf"|</(?:{_NAMES})>|\[/THINK\]|<\|end_of_thought\|>|◁/think▷|<\|END_THINKING\|>"
    r"|<\|channel\|>final<\|message\|>",
    re.I,
)
_AROUND_REPLY = re.compile(r"<\|(?:(?:begin|end)_of_solution|(?:START|END)_RESPONSE)\|>")


def strip_thinking(text: str, thinking_open: bool = False) -> str | None:
    """The reply without its thinking, or None if the thinking never ends.

    `thinking_open` says that the prompt opened the block. A closing tag with no opening one means
    the same, so all that stands before it is dropped. Text with no tag comes back unchanged.
    """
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
