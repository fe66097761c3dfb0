"""Counts, lists and suggestions, as notes and errors give them."""

import difflib
from collections.abc import Iterable
from typing import SupportsInt


def label(value: object) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def counted(number: SupportsInt, noun: str) -> str:
    return f"{int(number):,} {noun}{'' if int(number) == 1 else 's'}"


def listing(values: Iterable[object], most: int = 8) -> str:
    texts = [label(value) for value in values]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def did_you_mean(word: str, known: Iterable[object], cutoff: float = 0.6) -> str:
    """A sentence with a space before it, or nothing if no known name is close."""
    close = difflib.get_close_matches(word, map(str, known), n=1, cutoff=cutoff)
    return f" Did you mean {close[0]!r}?" if close else ""
