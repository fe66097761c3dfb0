"""A Hugging Face model as the judge, through our own engine.

It writes nothing: its verdict is the likeliest of the three letters, so even a small model gives one.
"""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace

from coupled.analysis.judge.prompt import LETTER_ONLY, write_prompt
from coupled.analysis.judge.protocol import JudgeCall, JudgeReply
from coupled.engines import checkpoint
from coupled.engines.hardware import spin_briefly
from coupled.records.digest import digest
from coupled.records.errors import UserError, note
from coupled.records.generation import EngineOptions, LabelRequest, Prompt, Variant
from coupled.records.sampling import Sampling
from coupled.store.folder import Store

LETTERS = ("A", "B", "C")
FAINT = 0.1  # the three letters' joint probability, below which the model is not answering the question
_AS_IT_IS = Sampling(temperature=1.0, max_new_tokens=1)


class LocalJudge:
    max_tokens = 1

    def __init__(self, name: str, rubric: str, store: Store) -> None:
        self.name, self._rubric = name, rubric
        variant = Variant(name, name, template_args={"enable_thinking": False})
        checkpoint.check_variant(variant)
        revision = store.resolve_once(f"judge revision {name}", lambda: checkpoint.pin(variant).revision)
        self._variant = replace(variant, revision=revision)
        weights = checkpoint.weights_digest(self._variant)
        self.version = digest("local", weights, self.prompt(JudgeCall("", "", "")))

    def prompt(self, call: JudgeCall) -> str:
        return write_prompt(self._rubric, call, LETTER_ONLY)

    def answer(self, calls: Sequence[JudgeCall]) -> Generator[tuple[int, JudgeReply], None, None]:
        spin_briefly()
        from coupled.engines.native.engine import NativeEngine

        with closing(NativeEngine(self._variant, EngineOptions())) as engine:
            if engine.chat.encode([("", self._prompt(JudgeCall("", "", "")), 1)])[0].thinking_open:
                raise UserError(
                    f"{self.name} always thinks before it answers, so its first token is no verdict. "
                    "Choose another model, or serve this one and give --base-url."
                )
            requests = {}
            for index, call in enumerate(calls):
                request = LabelRequest(str(index), self._prompt(call), _AS_IT_IS, LETTERS)
                try:
                    engine.chat.encode([(request.question_id, request.prompt, 1)])
                except UserError:  # the template has passed above, which leaves only the length
                    yield index, JudgeReply("The prompt does not fit the judge's context.", "too_long")
                else:
                    requests[index] = request
            places = list(requests)
            for place, probabilities in engine.label_probabilities(requests.values()):
                if sum(probabilities) < FAINT:
                    note(f"{self.name} would not always reply with a letter, so trust its verdicts less.")
                yield places[place], _answer(probabilities)

    def _prompt(self, call: JudgeCall) -> Prompt:
        text = self.prompt(call)
        return Prompt((("user", text),), f"{text}\n\nVerdict:")


def _answer(probabilities: Sequence[float]) -> JudgeReply:
    """In the words of a judge that writes, so that one parser reads both."""
    best, runner_up = sorted(probabilities, reverse=True)[:2]
    odds = ", ".join(f"{letter} {p:.3g}" for letter, p in zip(LETTERS, probabilities, strict=True))
    reason = f"The probabilities of the letters are {odds}."
    if best == runner_up:
        return JudgeReply(f"{reason} None is the likeliest.")
    return JudgeReply(f"{reason}\n[[{LETTERS[list(probabilities).index(best)]}]]")
