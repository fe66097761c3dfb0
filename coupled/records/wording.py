"""Counts and lists, as notes and errors give them."""

from collections.abc import Iterable
from typing import SupportsInt


def label(value: object) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def counted(number: SupportsInt, noun: str) -> str:
    return f"{int(number):,} {noun}{'' if int(number) == 1 else 's'}"


def listing(values: Iterable[object], most: int = 8) -> str:
    texts = [label(value) for value in values]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")
