"""How far a score moves between prompt formats, beyond noise.

The variance of the formats' scores overstates it, since each score carries the luck of its seeds and of
its questions. That luck is independent between questions, so it drops out of a product of two different
questions' deviations. The mean of those products is unbiased for the variance that the formats would
show on endless questions and seeds. It needs no second seed, and holds however the formats share noise.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from coupled.stats.intervals import check_level

FEWEST_QUESTIONS = 3
ENOUGH_MOVED = 25  # with this many questions that move, their own spread is trusted


class Spread(NamedTuple):
    seen: float  # the standard deviation as measured, noise included
    variance: float  # beyond noise; unbiased, and so at times negative
    low: float  # the interval of the standard deviation beyond noise
    high: float

    @property
    def sd(self) -> float:
        return float(np.sqrt(max(self.variance, 0)))


def deviations(scores: np.ndarray) -> np.ndarray:
    """`scores` [questions, formats] less each question's own level. A column's mean is its format's effect.

    A missing score becomes 0 and the rest of its column weighs more, so a format is not marked down for
    having met only hard questions. Every row and every column must hold a score.
    """
    known = ~np.isnan(scores)
    centred = scores - np.nanmean(scores, axis=1, keepdims=True)
    if known.all():
        return centred
    for _ in range(10):  # alternate to the additive fit; columns share most rows, so it converges fast
        effects = np.nanmean(centred, axis=0)
        centred = scores - np.nanmean(scores - (effects - effects.mean()), axis=1, keepdims=True)
    return np.where(known, centred, 0) / known.mean(axis=0)


def products(parts: np.ndarray) -> tuple[float, np.ndarray]:
    """The mean inner product of two different rows of `parts` [questions, k], and it without each row."""
    n = len(parts)
    with_others = parts @ parts.sum(axis=0) - np.einsum("qk,qk->q", parts, parts)
    total = with_others.sum()
    return float(total / (n * (n - 1))), (total - 2 * with_others) / ((n - 1) * (n - 2))


def jackknife_error(without_each: np.ndarray) -> float:
    return float(np.sqrt((len(without_each) - 1) * np.var(without_each)))


def spread(parts: np.ndarray, formats: int, level: float = 0.95) -> Spread:
    """The spread over `formats` formats, from their `deviations` or a projection of those [questions, k].

    The interval is taken on the scale of the standard deviation seen, whose error hardly depends on its
    size. While few questions move, its top allows for moving questions that the sample missed.
    """
    check_level(level)
    n = len(parts)
    seen = float(np.linalg.norm(parts.mean(axis=0)) / np.sqrt(formats - 1))
    if n < FEWEST_QUESTIONS:
        return Spread(seen, np.nan, np.nan, np.nan)
    total, without_each = products(parts)
    variance, error = total / (formats - 1), jackknife_error(without_each) / (formats - 1)
    noise, critical = max(seen**2 - variance, 0), stdtrit(n - 1, (1 + level) / 2)
    reach = critical * error / (2 * np.sqrt(max(seen**2, noise, 1e-24)))
    low = np.sqrt(max(max(seen - reach, 0) ** 2 - noise, 0))

    # A spread that came out too small shows too small an error, so the top has two more safeguards.
    centred = parts - parts.mean(axis=0)
    gram = centred.T @ centred if n > parts.shape[1] else centred @ centred.T
    typical = np.sqrt(np.sum(gram**2) / max(np.trace(gram), 1e-24) / (n * (n - 1) * (formats - 1)))
    moved = np.count_nonzero(np.abs(parts).max(axis=1) > 1e-6)
    missed = (1 - ((1 - level) / 2) ** (1 / n)) / 2 * max(1 - moved / ENOUGH_MOVED, 0)
    high = np.sqrt((max(seen, np.sqrt(noise)) + max(reach, critical * typical) + missed) ** 2 - noise)
    return Spread(seen, variance, float(low), float(high))


def variance_slope(
    parts: list[np.ndarray], x: np.ndarray, weights: np.ndarray, level: float = 0.95
) -> tuple[float, float, float]:
    """The weighted slope of the models' variances against `x` [models], and its interval.

    `parts` holds each model's `deviations` on the same questions and formats. The models are taken as
    given: the error is over questions, and says nothing of models that were not run.
    """
    n, formats = parts[0].shape
    centred = x - np.average(x, weights=weights)
    contrast = weights * centred / np.sum(weights * centred**2) / (formats - 1)
    totals, without_each = zip(*map(products, parts), strict=True)
    slope = float(contrast @ totals)
    reach = float(stdtrit(n - 1, (1 + level) / 2)) * jackknife_error(contrast @ np.array(without_each))
    return slope, slope - reach, slope + reach
