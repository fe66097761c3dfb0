"""What a sweep asks of an engine. Imports no torch.

An engine is a package beside this file, whose `__init__.py` has an `EngineKind` named `KIND`. Planning reads
that, so it must be quick to import: `start` is the place for heavy imports.
"""

import pkgutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from importlib import import_module
from typing import Protocol

from coupled.records.errors import UserError
from coupled.records.generation import (
    EngineOptions,
    LabelRequest,
    Request,
    Response,
    ScoreRequest,
    TokenScores,
    Variant,
)


class Ability(Enum):
    """What an engine may offer beyond plain generation, with the setting that asks for it."""

    SHARED_NOISE = "mode=coupled"  # `generate` samples with the noise of each draw's stream and seed
    SCORING = "cross_score=true"  # `score` works
    LABELS = "mode=exact"  # `label_probabilities` works


class Engine(Protocol):
    """One variant. A call checks its prompts at once, and gives its results in the order that they end."""

    def load(self) -> None:
        """Read the variant's files now, so that this is no part of a sample's time."""

    def generate(self, requests: Iterable[Request]) -> Iterator[tuple[int, int, Response]]:
        """Yields (request index, draw index, response)."""

    def score(self, requests: Iterable[ScoreRequest]) -> Iterator[tuple[int, int, TokenScores]]:
        """Yields (request index, continuation index, scores)."""

    def label_probabilities(self, requests: Iterable[LabelRequest]) -> Iterator[tuple[int, list[float]]]:
        """Yields (request index, the probability that a one-token reply chooses each option)."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class EngineKind:
    abilities: frozenset[Ability]
    start: Callable[[Variant, EngineOptions], Engine]


def engine_kind(name: str) -> EngineKind:
    names = [
        module.name for module in pkgutil.iter_modules(import_module(__package__).__path__) if module.ispkg
    ]
    if name not in names:
        raise UserError(f"There is no engine named {name!r}. Choose from: {', '.join(names)}.")
    return import_module(f"{__package__}.{name}").KIND


def check_ability(name: str, ability: Ability) -> None:
    if ability not in engine_kind(name).abilities:
        raise UserError(
            f"The {name} engine cannot do {ability.value}. Leave that out, or use another engine."
        )
