"""Right-or-wrong scores, and how often the intervals, rank sets, gate and plan get them right."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from coupled.analysis.compare.sample_size import plan
from coupled.stats.betting import log_wealth
from coupled.stats.intervals import DIFFERENCE, mean_interval
from coupled.stats.ranks import rank_sets
from coupled.stats.seeds import saved_share

Rng = np.random.Generator
POPULATION = 200_001


@dataclass(frozen=True)
class Models:
    """Models on a population of questions of varying difficulty, which studies draw from."""

    skills: tuple[float, ...]  # on the logit scale
    quirks: float = 0.5  # how much a question's difficulty differs between the models
    sharing: float = 0.8  # the share of samples in which the models have the same luck

    def chances(self) -> np.ndarray:
        """P(right) [population, models]. Models of equal skill have exactly equal means."""
        rng = np.random.default_rng(0)
        logits = rng.normal(0, 1.5, (POPULATION, 1)) + rng.normal(
            0, self.quirks, (POPULATION, len(self.skills))
        )
        rotations = [np.roll(logits, shift, axis=1) for shift in range(len(self.skills))]
        return expit(np.concatenate(rotations) + self.skills)

    def draw(self, chances: np.ndarray, questions: int, seeds: int, rng: Rng) -> np.ndarray:
        """Scores [questions, seeds, models]."""
        luck = rng.random((questions, seeds, len(self.skills)))
        luck = np.where(rng.random((questions, seeds, 1)) < self.sharing, luck[..., :1], luck)
        return (luck < chances[rng.integers(len(chances), size=questions), None]).astype(float)


def as_rows(scores: np.ndarray) -> pd.DataFrame:
    """Scores [questions, seeds, models] as results, with the models a, b, c and so on."""
    question, seed, model = np.indices(scores.shape).reshape(3, -1)
    names = pd.Categorical.from_codes(model, list("abcdefgh")[: scores.shape[2]])
    return pd.DataFrame({"model": names, "question_id": question, "seed": seed, "score": scores.ravel()})


def share(event: Callable[[Rng], object], studies: int) -> float:
    rng = np.random.default_rng(1)
    return float(np.mean([bool(event(rng)) for _ in range(studies)]))


def wins_and_losses(wins: float, losses: float, size: int | tuple[int, int], rng: Rng) -> np.ndarray:
    return rng.choice([1.0, -1.0, 0.0], size, p=[wins, losses, 1 - wins - losses])


def score_coverage(accuracy: float, questions: int, studies: int) -> float:
    def covers(rng: Rng) -> bool:
        interval = mean_interval(rng.random(questions) < accuracy)
        return interval.low <= accuracy <= interval.high

    return share(covers, studies)


def sparse_coverage(wins: float, losses: float, questions: int, studies: int, size: float = 1.0) -> float:
    """Only these shares of the questions differ at all, each by `size`."""

    def covers(rng: Rng) -> bool:
        interval = mean_interval(size * wins_and_losses(wins, losses, questions, rng), DIFFERENCE)
        return interval.low <= size * (wins - losses) <= interval.high

    return share(covers, studies)


def difference_coverage(models: Models, questions: int, seeds: int, studies: int) -> float:
    chances = models.chances()
    truth = chances.mean(axis=0) @ [1, -1]

    def covers(rng: Rng) -> bool:
        values = models.draw(chances, questions, seeds, rng).mean(axis=1) @ [1, -1]
        interval = mean_interval(values, DIFFERENCE)
        return interval.low <= truth <= interval.high

    return share(covers, studies)


def cluster_coverage(passages: int, studies: int, cluster: bool = True) -> float:
    """Each passage has 1 to 8 questions, and favours one of two equal models."""

    def covers(rng: Rng) -> bool:
        passage = np.repeat(np.arange(passages), rng.integers(1, 9, passages))
        lean = rng.normal(0, 1.5, passages)[passage]
        values = 1.0 * (rng.random(len(lean)) < expit(lean)) - (rng.random(len(lean)) < expit(-lean))
        interval = mean_interval(values, DIFFERENCE, clusters=passage if cluster else None)
        return interval.low <= 0 <= interval.high

    return share(covers, studies)


def saved_coverage(models: Models, questions: int, seeds: int, studies: int) -> float:
    chances = models.chances()
    total, gap = np.sum(chances * (1 - chances), axis=1).mean(), np.abs(chances @ [1, -1])
    truth = models.sharing * (1 - np.mean(gap * (1 - gap)) / total)

    def covers(rng: Rng) -> bool:
        scores = models.draw(chances, questions, seeds, rng)
        left, total = (scores @ [1, -1]).var(axis=1, ddof=1), scores.var(axis=1, ddof=1).sum(axis=1)
        _, low, high = saved_share(left, total)
        return low <= truth <= high

    return share(covers, studies)


def rank_coverage(models: Models, questions: int, seeds: int, studies: int) -> float:
    """A set must hold every rank that a model could take among those tied with it."""
    chances, skills = models.chances(), np.array(models.skills)
    best, worst = 1 + (skills > skills[:, None]).sum(axis=1), (skills >= skills[:, None]).sum(axis=1)

    def covers(rng: Rng) -> bool:
        low, high = rank_sets(models.draw(chances, questions, seeds, rng).mean(axis=1))
        return bool(np.all((low <= best) & (worst <= high)))

    return share(covers, studies)


def gate_passes(values: np.ndarray, margin: float) -> np.ndarray:
    """Whether the bet against the margin is won at each look [studies, questions]."""
    return log_wealth(values, -margin, margin, limit=1) >= np.log(20)


def gate_rate(
    wins: float, losses: float, margin: float, questions: int, studies: int, every_look: bool = False
) -> float:
    def passes(rng: Rng) -> bool:
        looks = gate_passes(wins_and_losses(wins, losses, questions, rng), margin)
        return bool(looks.any() if every_look else looks[-1])

    return share(passes, studies)


def unordered_gate_rate(wins: float, losses: float, margin: float, looks: range, studies: int) -> float:
    """As in a table with no `place`, where new questions land among the earlier ones."""

    def passes(rng: Rng) -> bool:
        values, added = wins_and_losses(wins, losses, looks[-1], rng), rng.permutation(looks[-1])
        return any(gate_passes(values[added < look], margin)[-1] for look in looks)

    return share(passes, studies)


def planned_power(
    models: Models, seeds: int, pilots: int, studies: int, margin: float | None = None
) -> float:
    """Plan from pilots of 500 questions and 5 seeds, then run each plan `studies` times.

    The aim is to certify `margin`, or with none to detect the models' true difference.
    """
    chances, rng = models.chances(), np.random.default_rng(1)
    diff = None if margin else abs(chances.mean(axis=0) @ [1, -1])
    reached = []
    for _ in range(pilots):
        table = plan(as_rows(models.draw(chances, 500, 5, rng)), diff=diff, margin=margin)
        questions = table.set_index("seeds")["questions"][seeds]
        for _ in range(studies):
            values = models.draw(chances, questions, seeds, rng).mean(axis=1) @ [1, -1]
            reached.append(
                gate_passes(values, margin)[-1] if margin else mean_interval(values, DIFFERENCE).p < 0.05
            )
    return float(np.mean(reached))
