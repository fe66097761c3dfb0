"""Lays texts out in columns on a terminal."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from coupled.display.terminal import plain

GAP = " | "
NARROWEST = 24


def side_by_side(columns: Sequence[tuple[str, str, str]], width: int) -> Iterator[str]:
    """Lines for columns of a heading, a body and a foot. Those that do not fit go on below."""
    across = min(len(columns), max(1, (width + len(GAP)) // (NARROWEST + len(GAP))))
    each = max(2, (width + len(GAP)) // across - len(GAP))
    for start in range(0, len(columns), across):
        if start:
            yield ""
        band = columns[start : start + across]
        for part, texts in enumerate(zip(*band, strict=True)):
            if not any(texts):
                continue
            if part:
                yield GAP.join("-" * each for _ in band)
            for cells in zip_longest(*(_wrap(text, each) for text in texts), fillvalue=""):
                yield GAP.join(cell + " " * (each - _width(cell)) for cell in cells).rstrip()


def _wrap(text: str, width: int) -> Iterator[str]:
    """Unlike `textwrap`, this counts the two cells that a wide character takes."""
    for paragraph in plain(text.replace("\r\n", "\n")).expandtabs(4).split("\n"):
        line, used = "", 0
        for word in re.findall(r" +|[^ ]+", paragraph):
            for piece in [word] if _width(word) <= width else word:
                if used + _width(piece) > width:
                    yield line
                    line, used = "", 0
                    if piece == " ":
                        continue
                line, used = line + piece, used + _width(piece)
        yield line


def _width(text: str) -> int:
    visible = (char for char in text if unicodedata.category(char) not in ("Mn", "Me", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in visible)
