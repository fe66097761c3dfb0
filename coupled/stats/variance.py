"""Where the variance of a score comes from: the seeds, or the choice of questions.

Arrays are [questions, seeds], with NaN for a sample that is missing. The split is Lemma 2.1 of
arXiv 2502.08943, Var = (mu - mu^2 - sigma^2)/(nk) + sigma^2/n. Its first numerator is the mean variance
within a question, and in that form it also holds for scores between 0 and 1 and for unequal seeds.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Split(NamedTuple):
    within: float  # the variance over seeds of one sample, averaged over questions
    between: float  # sigma^2: the variance of the questions' true means. Unbiased, so it can fall below 0
    from_seeds: float  # the two parts of the variance of the mean score; their sum is `se` squared
    from_questions: float
    questions: int

    @property
    def seed_share(self) -> float:
        """The share of the variance that more seeds would remove."""
        total = self.from_seeds + max(self.from_questions, 0)
        return self.from_seeds / total if total > 0 else np.nan

    def error(self, seeds: ArrayLike, new_questions: bool = False) -> np.ndarray:
        """The standard error to expect with this many seeds, on these questions or on others like them."""
        between = max(self.between, 0) if new_questions else 0
        return np.sqrt((self.within / np.asarray(seeds) + between) / self.questions)


def split_variance(scores: ArrayLike) -> Split:
    """A question with one seed borrows the others' variance. With one seed throughout, all is NaN."""
    scores = np.asarray(scores, dtype=float)
    scores = scores[~np.isnan(scores).all(axis=1)]
    n, seeds = len(scores), np.count_nonzero(~np.isnan(scores), axis=1)
    if n < 2 or seeds.max() < 2:
        return Split(np.nan, np.nan, np.nan, np.nan, n)
    variances = covariances(scores, scores)
    within = float(np.nanmean(variances))
    from_seeds = float(np.sum(np.where(seeds > 1, variances, within) / seeds)) / n**2
    from_questions = float(np.var(np.nanmean(scores, axis=1), ddof=1)) / n - from_seeds
    return Split(within, from_questions * n, from_seeds, from_questions, n)


def covariances(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """Each question's covariance (ddof 1) over the seeds that both have; NaN with fewer than two."""
    a, b = np.asarray(a, dtype=float), np.asarray(b, dtype=float)
    both = ~np.isnan(a + b)
    seeds = np.count_nonzero(both, axis=1).astype(float)
    seeds[seeds < 2] = np.nan
    a, b = (x - (np.sum(x, axis=1, where=both) / seeds)[:, None] for x in (a, b))
    return np.sum(a * b, axis=1, where=both) / (seeds - 1)


def seed_scores(scores: ArrayLike) -> np.ndarray:
    """The score [whole seeds] that each seed would have given alone.

    Only seeds with the same questions as the fullest one count, or the spread would be that of the questions.
    """
    scores = np.asarray(scores, dtype=float)
    known = ~np.isnan(scores)
    fullest = known[:, known.sum(axis=0).argmax()]
    if not fullest.any():
        return np.empty(0)
    return scores[fullest][:, known[fullest].all(axis=0)].mean(axis=0)
