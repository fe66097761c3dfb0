"""Repeats of one question: their mean, their spread, and what sharing the noise removed from it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv


@dataclass(frozen=True)
class PerQuestion:
    """Each is an array [questions]."""

    count: np.ndarray
    mean: np.ndarray  # NaN with no sample
    variance: np.ndarray  # over seeds, ddof 1; NaN with fewer than two samples


def per_question(values: np.ndarray, starts: np.ndarray) -> PerQuestion:
    """Summarise `values` [samples], where question q's begin at `starts[q]`. NaNs are left out."""
    sizes = np.diff(starts, append=len(values))
    missing = np.isnan(values)
    count = sizes
    if gaps := missing.any():
        count = sizes - np.add.reduceat(missing, starts, dtype=np.int64)
        values = np.where(missing, 0, values)
    mean = np.add.reduceat(values, starts) / np.where(count > 0, count, np.nan)
    residuals = values - np.repeat(mean, sizes)
    if gaps:
        residuals[missing] = 0
    squares = np.add.reduceat(np.square(residuals, out=residuals), starts)
    squares[squares < 1e-28 * count * mean**2] = 0  # the mean of equal values can be off by a rounding
    return PerQuestion(count, mean, squares / np.where(count > 1, count - 1, np.nan))


def within(variance: np.ndarray) -> float:
    """W: the mean of `variance` [questions] over the questions that have one."""
    known = variance[~np.isnan(variance)]
    return float(known.mean()) if len(known) else np.nan


def sampling_error(values: PerQuestion) -> float:
    """The error of the mean on a rerun of the same questions. A question with one seed borrows W."""
    present = values.count > 0
    if not present.any():
        return np.nan
    variance = np.nan_to_num(values.variance[present], nan=within(values.variance))
    return float(np.sqrt(np.sum(variance / values.count[present])) / np.count_nonzero(present))


def sampling_freedom(values: PerQuestion) -> float:
    """The degrees of freedom of `sampling_error`, which are few when a few questions carry the variance.

    This is Welch's estimate of 1947. Satterthwaite's is about three times too small with two seeds.
    """
    known = values.count > 1
    if not np.any(values.variance[known] > 0):
        return np.nan
    count, borrowing = values.count[known], np.count_nonzero(values.count == 1)
    parts = values.variance[known] * (1 / count + borrowing / len(count))
    return float(1 / np.sum((parts / parts.sum()) ** 2 / (count + 1)) - 2)


def saved_share(left: np.ndarray, total: np.ndarray, level: float = 0.95) -> tuple[float, float, float]:
    """1 - sum(left) / sum(total), with its interval, from variances [questions or clusters of them].

    `left` is the variance of the difference and `total` that of one score plus that of the other.
    Where coupling works, few questions leave any variance, so their sum is more like a Poisson count
    than a normal one. The ratio therefore gets a gamma interval (Fay and Feuer's, for weighted counts),
    whose upper end allows for one more question of the usual size than was seen.
    """
    known = ~np.isnan(left) & ~np.isnan(total)
    left, total = left[known], total[known]
    if total.sum() <= 0:
        return np.nan, np.nan, np.nan
    left, total = left / total.sum(), total / total.sum()
    ratio, varying = float(left.sum()), np.count_nonzero(left + total)
    if varying < 2:
        return 1 - ratio, np.nan, np.nan
    variance = np.sum((left - ratio * total) ** 2) * varying / (varying - 1)
    one_more = np.sum(left**2) / ratio if ratio else np.sum(total**2)
    variance = max(variance, min(one_more, ratio) ** 2)
    tail = (1 - level) / 2
    least = _gamma_quantile(ratio, variance, tail) if ratio else 0.0
    most = _gamma_quantile(ratio + one_more, variance + one_more**2, 1 - tail)
    return 1 - ratio, 1 - most, 1 - least


def _gamma_quantile(mean: float, variance: float, share: float) -> float:
    return float(gammaincinv(mean**2 / variance, share) * variance / mean)
