"""Takes a study's rounds through a judge, and stores what it finds.

Each reply goes to the journal as it comes. A question's verdicts go to the study only together: ties
between identical texts cost no call, so half a question would hold too many of them.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing

from coupled.analysis.judge.journal import Journal
from coupled.analysis.judge.pairing import OrderedPair, Round
from coupled.analysis.judge.protocol import Judge, JudgeReply
from coupled.analysis.judge.recorder import Recorder
from coupled.graders.verdict import parse_verdict
from coupled.store.folder import Store

SAVE_EVERY = 60.0  # seconds between parts; the journal has what came in between
_UNPAID = ("failed", "too_long")  # calls that cost nothing, which the next run tries again
_OUTCOMES = {"A": "win", "B": "loss", "tie": "tie", None: "no_verdict"}


class Tournament:
    def __init__(self, store: Store, judge: Judge, rounds: Sequence[Round]) -> None:
        self.judge = judge
        self.rounds = rounds
        self._journal = Journal(store.folder, judge.version)
        self._recorder = Recorder(store, judge.version, judge.name)
        self._answers = {key: answer for key, answer in self._journal.read().items() if self._stands(answer)}
        self.questions_done = 0
        self._outcomes: dict[str, str] = {}
        self.calls = {half.key: half for halves in rounds for half in halves if not half.identical}
        self.made: list[JudgeReply] = []

    def needed(self) -> list[OrderedPair]:
        """One half battle for each call that has yet to be made, question by question."""
        return [half for key, half in self.calls.items() if key not in self._answers]

    def run(self, cap: int | None = None, tick: Callable[[], object] = lambda: None) -> None:
        """Make the calls, or the first `cap` of them."""
        halves = self.needed()[:cap]
        saved_at = time.monotonic()
        try:
            if not halves:
                return
            self._journal.open()
            with closing(self.judge.answer([half.call for half in halves])) as answers:
                for index, answer in answers:
                    if answer.ending not in _UNPAID:
                        self._journal.add(halves[index].key, answer)
                    self._answers[halves[index].key] = answer
                    self.made.append(answer)
                    tick()
                    if time.monotonic() - saved_at > SAVE_EVERY:
                        self._save()
                        saved_at = time.monotonic()
        finally:
            self._save()

    def outcomes(self) -> Counter[str]:
        """Of the calls that have been made, in this run or an earlier one."""
        return Counter(self._outcome(key) for key in self.calls if key in self._answers)

    def _stands(self, answer: JudgeReply) -> bool:
        """Whether the same call would end the same way under today's limit on a reply."""
        return answer.ending != "cut_off" or answer.max_tokens >= self.judge.max_tokens

    def _is_whole(self, halves: Round) -> bool:
        return all(half.identical or half.key in self._answers for half in halves)

    def _outcome(self, key: str) -> str:
        if key not in self._outcomes:
            answer = self._answers[key]
            finished = answer.ending == "stop"
            self._outcomes[key] = _OUTCOMES[parse_verdict(answer.text)] if finished else answer.ending
        return self._outcomes[key]

    def _save(self) -> None:
        """Only the questions up to the first open one: a later one may be whole because it was all ties."""
        while self.questions_done < len(self.rounds) and self._is_whole(self.rounds[self.questions_done]):
            for half in self.rounds[self.questions_done]:
                outcome = "identical" if half.identical else self._outcome(half.key)
                reason = "" if half.identical else self._answers[half.key].text
                self._recorder.add(half, outcome, reason)
            self.questions_done += 1
        self._recorder.save()
