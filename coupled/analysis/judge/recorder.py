"""Puts a judge's verdicts in the study."""

from typing import Any

from coupled.analysis.judge.pairing import OrderedPair
from coupled.store.folder import Store
from coupled.store.verdicts import read_verdicts


class Recorder:
    """Adds one judge's verdicts to a study, but for those that it has already."""

    def __init__(self, store: Store, version: str, name: str) -> None:
        self._store, self._version, self._name = store, version, name
        stored = read_verdicts(store, version)
        self._stored = stored.set_index(["first", "second"])["outcome"].to_dict()
        self._new: list[dict[str, Any]] = []
        self._datasets: set[str] = set()

    def add(self, half: OrderedPair, outcome: str, reason: str) -> None:
        first, second = half.first.sample, half.second.sample
        self._datasets.add(half.dataset)
        if (stored := self._stored.get((first, second))) and outcome in (stored, "failed"):
            return
        verdict = {"first": first, "second": second, "outcome": outcome, "reason": reason}
        self._new.append({"judge": self._version, **verdict, "length": len(half.first.text)})

    def save(self) -> None:
        """Write them, and make this judge the one whose verdicts count."""
        self._store.add_verdicts(self._new)
        self._new = []
        for dataset in sorted(self._datasets):
            self._store.set_fact(dataset, "judge", {"version": self._version, "name": self._name})
