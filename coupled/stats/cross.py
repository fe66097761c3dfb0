"""The cross-scored estimate of a difference between two models, and the checks on it.

With l(y) = log p_a(y) - log p_b(y), p_a - p_b = (p_a + p_b) tanh(l / 2). So for one response of each model,

    d = (r(y_a) - c) tanh(l(y_a) / 2) + (r(y_b) - c) tanh(l(y_b) / 2)

has the mean E_a[r] - E_b[r], for any c that does not depend on those two responses. Its variance falls
with the KL divergence between the models, also where the two responses have parted.

Arrays are [samples], sorted by question in the subset order, then by seed.
"""

import numpy as np
from scipy.special import expit

from coupled.stats.intervals import ROUNDING

WEIGHT_LIMIT = 4.0  # standard errors
SHIFT_LIMIT = 0.25  # of `se`


def centres(scores: np.ndarray, question: np.ndarray, prior: float = 0.5) -> np.ndarray:
    """c: a running mean of earlier `scores` (the two models' mean) only, for each sample.

    A question starts from the running mean of the earlier questions' means, which starts from `prior`.
    Using no later sample leaves the terms d uncorrelated, which `se_sampling` relies on.
    """
    _, starts, index, sizes = np.unique(question, return_index=True, return_inverse=True, return_counts=True)
    means = np.add.reduceat(scores, starts) / sizes
    opening = (prior + np.cumsum(means) - means) / np.arange(1, len(means) + 1)
    before = np.cumsum(scores) - scores
    first = starts[index]
    return (opening[index] + before - before[first]) / (1 + np.arange(len(scores)) - first)


def weights(log_ratio: np.ndarray) -> np.ndarray:
    """tanh(l / 2), which is 1 or -1 for a response that only one of the models can give."""
    return np.tanh(log_ratio / 2)


def terms(score: np.ndarray, centre: np.ndarray, log_ratio: np.ndarray) -> np.ndarray:
    """One model's half of d."""
    return (score - centre) * weights(log_ratio)


def weight_drift(log_ratio_a: np.ndarray, log_ratio_b: np.ndarray) -> float:
    """How many standard errors the two weights' sum lies from zero, its true mean.

    Many small sums are often balanced by a rare large one. A made-up sum of 1 and one of -1 join the
    spread, so that a study which has not yet met the rare one is not taken for a broken one.
    """
    sums = weights(log_ratio_a) + weights(log_ratio_b)
    if abs(sums.mean()) < ROUNDING:
        return 0.0
    return float(sums.sum() / np.sqrt(np.sum((sums - sums.mean()) ** 2) + 2))


def forcing_shift(changes: list[np.ndarray]) -> float:
    """How far `diff` moves when teacher-forced log-probabilities replace the decoded ones.

    `changes` has the change in each model's terms [samples], NaN where a response was not checked.
    The checked responses stand for the others only if their mean change is clear of its own noise:
    in a large study, the noise of a small sample would otherwise pass for a shift.
    """
    checked = [change[~np.isnan(change)] for change in changes]
    seen = sum(change.sum() for change in checked) / len(changes[0])
    usable = [change for change in checked if len(change) >= 10]
    scaled = sum(change.mean() for change in usable)
    noise = np.sqrt(sum(change.var(ddof=1) / len(change) for change in usable))
    shift = scaled if abs(scaled) > max(WEIGHT_LIMIT * noise, abs(seen)) else seen
    return float(shift) if abs(shift) > ROUNDING else 0.0


def divergence(log_ratio_a: np.ndarray, log_ratio_b: np.ndarray) -> float:
    """KL(b || a) of a whole response, in nats, from both models' responses.

    KL is the sum over y of (p_a + p_b) f(l), with f(l) = tanh(l / 2) - l / (1 + e^l). Since f is never
    negative and close to l^2 / 4, this is far steadier than the mean of -l(y_b).
    """
    ratios = np.concatenate([log_ratio_a, log_ratio_b])
    if np.isneginf(ratios).any():
        return np.inf
    ratios = np.minimum(ratios, 700)  # f has reached 1
    return max(float(np.sum(weights(ratios) - ratios * expit(-ratios)) / len(log_ratio_a)), 0.0)
