"""Where the variance of a score comes from: the seeds, or the choice of questions.

The split is Lemma 2.1 of arXiv 2502.08943, Var = (mu - mu^2 - sigma^2)/(nk) + sigma^2/n. Its first
numerator is the mean variance within a question, and in that form it also holds for scores between 0 and 1
and for unequal seeds.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from coupled.stats.seeds import PerQuestion, sampling_error, within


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


def split_variance(scores: PerQuestion) -> Split:
    """With one seed throughout, or one question, the parts cannot be told apart and are NaN."""
    means = scores.mean[scores.count > 0]
    n = len(means)
    if n < 2 or scores.count.max() < 2:
        return Split(np.nan, np.nan, np.nan, np.nan, n)
    from_seeds = sampling_error(scores) ** 2
    from_questions = float(means.var(ddof=1)) / n - from_seeds
    return Split(within(scores.variance), from_questions * n, from_seeds, from_questions, n)


def covariances(a: PerQuestion, b: PerQuestion, difference: PerQuestion) -> np.ndarray:
    """Each question's covariance over seeds [questions], from the same samples of a, b and a minus b."""
    return (a.variance + b.variance - difference.variance) / 2


def seed_scores(scores: np.ndarray) -> np.ndarray:
    """The score that each seed would have given alone, from `scores` [questions, seeds] with NaN for gaps.

    Only seeds that cover the fullest one's questions count, or the spread would be that of the questions.
    """
    known = ~np.isnan(scores)
    if not known.any():
        return np.empty(0)
    fullest = known[:, known.sum(axis=0).argmax()]
    return scores[fullest][:, known[fullest].all(axis=0)].mean(axis=0)
