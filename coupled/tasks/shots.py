"""Chooses and orders the few-shot examples of a question."""

from collections import defaultdict
from collections.abc import Sequence

from coupled.records.digest import digest
from coupled.records.errors import UserError
from coupled.records.question import Question
from coupled.tasks.formats import PromptFormat


class ShotPool:
    """Questions of one subject get the same examples, so the engine computes that prefix once."""

    def __init__(self, examples: Sequence[Question]) -> None:
        self.digest = digest([(e.id, e.target, e.subject, e.meta) for e in examples])
        self._all = list(examples)
        self._by_subject: dict[str, list[Question]] = defaultdict(list)
        for example in examples:
            self._by_subject[example.subject].append(example)
        self._ranked: dict[tuple[str, int, int], list[Question]] = {}

    def pick(self, question: Question, fmt: PromptFormat) -> list[Question]:
        key = (question.subject, fmt.shots, fmt.shot_set)
        if key not in self._ranked:
            self._ranked[key] = self._rank(*key)
        picked: list[Question] = []
        for example in self._ranked[key]:
            if len(picked) == fmt.shots:
                break
            if (example.passage, example.text) != (question.passage, question.text) or (
                sorted(example.options) != sorted(question.options)
            ):
                picked.append(example)
        if len(picked) < fmt.shots:
            raise UserError(
                f"prompt.shots={fmt.shots}, but there are only {len(picked)} examples for question "
                f"{question.id}. Use fewer, or name a larger file with dataset.shots_path."
            )
        if fmt.shot_order:
            picked.sort(key=lambda example: digest("shot order", fmt.shot_order, example.id))
        return picked

    def _rank(self, subject: str, shots: int, shot_set: int) -> list[Question]:
        own = self._by_subject.get(subject, [])
        others = [example for example in self._all if example.subject != subject]
        if not shot_set:
            return own + others

        def key(example: Question) -> str:
            return digest("shot set", shot_set, example.id)

        if len(own) <= shots:  # the subject has no other set to give
            return sorted(self._all, key=key)
        return sorted(own, key=key) + sorted(others, key=key)
