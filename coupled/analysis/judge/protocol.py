"""What a judge takes and gives."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Protocol

# An outcome is told from the side of the response that was shown first. These are its shares of a win.
SHARES = {"win": 1.0, "loss": 0.0, "tie": 0.5, "identical": 0.5}
# Any other outcome is a missing verdict.
MISSING = {
    "refusal": "refused",
    "cut_off": "cut off",
    "no_verdict": "with no verdict",
    "too_long": "too long for the judge",
    "failed": "with no reply",
}


@dataclass(frozen=True)
class JudgeCall:
    """Two responses to a question, in the order in which the judge sees them."""

    question: str
    first: str
    second: str


@dataclass(frozen=True)
class JudgeReply:
    text: str
    ending: str = "stop"  # or a key of MISSING
    input_tokens: int = 0
    output_tokens: int = 0
    max_tokens: int = 0  # the limit that the reply had


class Judge(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str:
        """Changes whenever the model, the server or the wording of the prompt does."""

    @property
    def max_tokens(self) -> int: ...

    def prompt(self, call: JudgeCall) -> str: ...

    def answer(self, calls: Sequence[JudgeCall]) -> Generator[tuple[int, JudgeReply], None, None]:
        """Each call's index and answer as it comes. No call starts while the caller holds an answer."""
