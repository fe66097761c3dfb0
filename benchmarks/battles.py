"""How often the intervals and rank sets of judged battles are right, in simulations with a known truth.

python -m benchmarks.battles [--studies 1000]
"""

import argparse
from itertools import combinations

import numpy as np
from scipy.special import ndtr

from coupled.stats import bradley_terry
from coupled.stats.ranks import rank_sets_from_covariance
from coupled.stats.win_rates import Sides, average_win_rates

SKILLS = np.array([0.3, 0.0, 0.0, -0.3])  # two are equal, which is the hard case for rank sets
PAIRS = np.array(list(combinations(range(len(SKILLS)), 2)))
# Name -> questions, seeds, the share of battles that are kept, the share that are identical responses.
CASES = {
    "20 questions, 5 seeds": (20, 5, 1.0, 0.0),
    "100 questions, 5 seeds": (100, 5, 1.0, 0.0),
    "100 questions, 90% identical responses": (100, 5, 1.0, 0.9),
    "100 questions, 30% of verdicts missing": (100, 2, 0.7, 0.0),
    "about 300 votes, few on one question": (1000, 1, 0.05, 0.0),
}


def simulate(rng: np.random.Generator, questions: int, seeds: int, kept: float, identical: float) -> Sides:
    """A model's quality varies by question and by seed, and the judge calls a small gap a tie."""
    shape = (questions, seeds, len(SKILLS))
    quality = SKILLS + rng.normal(size=(questions, 1, len(SKILLS))) + rng.normal(size=shape)
    gap = quality[..., PAIRS[:, 0]] - quality[..., PAIRS[:, 1]]
    gap *= rng.random((questions, seeds, 1)) >= identical
    share = np.where(np.abs(gap) < 0.5, 0.5, gap > 0)
    question, seed, pair = np.nonzero(rng.random(share.shape) < kept)
    return Sides.of(PAIRS[pair, 0], PAIRS[pair, 1], share[question, seed, pair], question)


def truth(identical: float) -> tuple[np.ndarray, np.ndarray]:
    """Average win rates and ratings. A gap is normal, with a standard deviation of 2."""
    rivals = 1 - np.eye(len(SKILLS))
    wins = (1 - identical) * ndtr((SKILLS[:, None] - SKILLS - 0.5) / 2) * rivals
    shares = (wins + (1 - wins - wins.T) / 2) * rivals
    return wins.sum(axis=1) / (len(SKILLS) - 1), bradley_terry.fit(shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000)
    studies = parser.parse_args().studies
    best = 1 + (SKILLS[:, None] < SKILLS).sum(axis=1)
    worst = (SKILLS[:, None] <= SKILLS).sum(axis=1)
    print("| Case | Win rate | Rating | Ranks by win rate | Ranks by rating |\n|---|---|---|---|---|")
    for name, case in CASES.items():
        rng, right = np.random.default_rng(0), np.zeros((2, 2))
        for _ in range(studies):
            sides = simulate(rng, *case)
            found = average_win_rates(sides), bradley_terry.ratings(sides)
            for index, (own, true) in enumerate(zip(found, truth(case[-1]), strict=True)):
                low, high = rank_sets_from_covariance(own.value, own.covariance, df=sides.clusters - 1)
                right[0, index] += np.mean((own.low <= true) & (true <= own.high))
                right[1, index] += np.all((low <= best) & (worst <= high))
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in right.ravel() / studies)} |", flush=True)


if __name__ == "__main__":
    main()
