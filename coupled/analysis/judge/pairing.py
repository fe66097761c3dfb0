"""Which responses meet, and what the judge is shown of them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, zip_longest

from coupled.analysis.judge.protocol import JudgeCall
from coupled.graders.thinking import strip_thinking
from coupled.records.digest import digest
from coupled.records.question import Question
from coupled.records.runs import Run, Sample
from coupled.store.folder import Store


@dataclass(frozen=True)
class Candidate:
    sample: int  # Sample.id
    model: str
    text: str  # without its thinking; empty if that never ended
    key: str  # covers the question and the text


@dataclass(frozen=True)
class OrderedPair:
    """One of the two orders in which a pair of responses meets."""

    dataset: str
    question: str
    first: Candidate
    second: Candidate

    @cached_property
    def key(self) -> str:
        """The same for every pair with these texts in this order, whatever the models, seed or mode."""
        return self.first.key + self.second.key

    @property
    def identical(self) -> bool:
        return self.first.key == self.second.key

    @property
    def call(self) -> JudgeCall:
        return JudgeCall(self.question, self.first.text, self.second.text)


Round = list[OrderedPair]  # all the battles on one question


def pair_up(store: Store, wanted: Collection[tuple[str, str]], baseline: str | None) -> list[Round]:
    """The rounds for the samples with these run keys and question ids.

    They come in subset order, which is random, so a judge that stops early has seen a fair sample.
    """
    runs = store.runs()
    samples: dict[tuple[str, str], list[Sample]] = defaultdict(list)
    for sample in store.samples({run for run, _ in wanted}):
        if (sample.run, sample.question_id) in wanted:
            samples[runs[sample.run].dataset, sample.question_id].append(sample)
    by_dataset = [
        [
            list(_halves(dataset, question, samples[dataset, question.id], runs, baseline))
            for question in store.questions(dataset).values()
        ]
        for dataset in sorted({dataset for dataset, _ in samples})
    ]
    return [halves for in_turn in zip_longest(*by_dataset) for halves in in_turn if halves]


def _halves(
    dataset: str, question: Question, samples: list[Sample], runs: Mapping[str, Run], baseline: str | None
) -> Iterator[OrderedPair]:
    options = "\n".join(f"- {option}" for option in question.options)
    asked = "\n\n".join(filter(None, (question.passage, question.text, options)))
    settings = defaultdict(list)
    for sample in samples:
        run = runs[sample.run]
        text = (strip_thinking(sample.text, sample.thinking_open) or "").strip()
        candidate = Candidate(sample.id, run.model, text, digest(asked, text))
        settings[run.mode, run.format, run.sampling, run.seed].append(candidate)
    for candidates in settings.values():
        for one, other in combinations(sorted(candidates, key=lambda candidate: candidate.model), 2):
            if baseline in (None, one.model, other.model):
                yield OrderedPair(dataset, asked, one, other)
                yield OrderedPair(dataset, asked, other, one)
