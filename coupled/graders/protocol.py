"""What a grader takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from coupled.records.question import Question


@dataclass(frozen=True)
class Reply:
    question: Question
    text: str
    finish_reason: str = "stop"  # or "length"
    chat: bool = True  # False for a base model's raw completion
    thinking_open: bool = False  # the prompt opened a thinking block
    labels: tuple[str, ...] = ()  # the options' labels as shown; capitals if empty
    order: tuple[int, ...] = ()  # source index of the option shown at each place; source order if empty


@dataclass(frozen=True)
class Grade:
    answer: str | None  # canonical; for options, the capital letter in source order; None if unparsed
    score: float | None
    extras: dict[str, float] = field(default_factory=dict)


class Grader(Protocol):
    @property
    def version(self) -> str:
        """Changes whenever the rules or the settings that decide a grade do."""

    def grade(self, replies: Sequence[Reply]) -> list[Grade]: ...

    def close(self) -> None: ...
