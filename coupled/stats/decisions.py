"""How often a small experiment orders two options as a large one does (arXiv 2504.11393)."""

import numpy as np
from scipy.special import stdtrit

from coupled.stats.consistency import proportion_interval
from coupled.stats.spread import jackknife_error


def decision_accuracy(
    small: np.ndarray, target: np.ndarray, level: float = 0.95
) -> tuple[float, float, float]:
    """The share of pairs that `small` [seeds, options] orders as `target` [options] does, with an interval.

    Each seed decides alone, and may lack options (NaN). A tie in `small` is half right, and a pair that
    ties in `target` is no decision. Pairs that share an option are not independent, so the error is a
    jackknife over options. Wilson's interval on the pairs keeps some width where all are right.
    """
    agree = np.sign(small[:, :, None] - small[:, None, :]) * np.sign(target[:, None] - target)
    known = ~np.isnan(agree) & (target[:, None] != target)
    decided = known.any(axis=0)
    right = np.where(known, (agree + 1) / 2, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    pairs, options = decided.sum() / 2, decided.any(axis=1)
    if not pairs:
        return np.nan, np.nan, np.nan
    accuracy = right.sum() / 2 / pairs
    low, high = map(float, proportion_interval(accuracy, pairs, level))
    others = pairs - decided.sum(axis=1)[options]
    if others.all():
        without_each = (right.sum() / 2 - right.sum(axis=1)[options]) / others
        reach = stdtrit(options.sum() - 1, (1 + level) / 2) * jackknife_error(without_each)
        low, high = min(low, max(accuracy - reach, 0)), max(high, min(accuracy + reach, 1))
    return float(accuracy), float(low), float(high)
