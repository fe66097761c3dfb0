"""An interval and a p-value for the mean of bounded per-question values.

A plain t interval fails where coupling works best: with few questions that differ, the sample shows too
little spread, and none at all when nothing differs. So two made-up questions join the real ones, one
at the lowest value seen and one at the highest, and the t interval is taken of them all. For
right-or-wrong scores this is the "add a success and a failure" interval of a proportion.

While few questions differ from the rest, the values seen say little about how large a difference can
be, so the made-up questions stand further out and count for more in the spread. When none differs they
stand at the ends of the scale and count double, which gives about the width of Wilson's interval.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from coupled.records.errors import UserError

Bounds = tuple[float, float]

SCORE: Bounds = (0.0, 1.0)
DIFFERENCE: Bounds = (-1.0, 1.0)
ENOUGH = 10  # with this many questions that differ from the rest, their own range is trusted
ROUNDING = 1e-5  # as a share of the scale: values this close are the same but for floating point


class Interval(NamedTuple):
    mean: float
    se: float  # the plain standard error, with no made-up questions
    low: float
    high: float
    p: float  # two-sided, against a mean of 0; below 1 - level just when the interval leaves out 0
    z: float  # the signed statistic behind `p`, on `units` - 1 degrees of freedom
    units: int  # questions, or clusters of them


def check_level(level: float) -> None:
    if not 0.5 <= level < 1:
        raise UserError(f"The level must be at least 0.5 and below 1, as in 0.95, not {level}.")


def mean_interval(
    values: ArrayLike, bounds: Bounds = SCORE, *, clusters: ArrayLike | None = None, level: float = 0.95
) -> Interval:
    """The mean of `values` [questions], which lie within `bounds`. NaNs are left out.

    `clusters` [questions] labels the questions that are not independent. Each question keeps its
    weight in the mean, and the error is taken over clusters. One unit gives a mean and nothing else.
    """
    check_level(level)
    units, sizes = cluster_means(values, clusters)
    n = len(units)
    mean = float(np.average(units, weights=sizes)) if n else np.nan
    if n < 2:
        return Interval(mean, np.nan, np.nan, np.nan, np.nan, np.nan, n)
    weights = sizes / sizes.mean()
    se = np.sqrt(np.sum((weights * (units - mean)) ** 2) / (n * (n - 1)))

    ends, doubt = _made_up(units, bounds)
    centre = (n * mean + ends.sum()) / (n + 2)
    squares = np.sum((weights * (units - centre)) ** 2) + (1 + doubt) * np.sum((ends - centre) ** 2)
    spread = np.sqrt(squares) / (n + 2)
    reach = stdtrit(n - 1, (1 + level) / 2) * spread
    low = min(max(centre - reach, bounds[0]), mean)
    high = max(min(centre + reach, bounds[1]), mean)
    z = centre / spread
    return Interval(mean, float(se), float(low), float(high), float(2 * stdtr(n - 1, -abs(z))), float(z), n)


def cluster_means(values: ArrayLike, clusters: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the size of each cluster, without NaNs. With no clusters, each value is its own."""
    values = np.asarray(values, dtype=float)
    known = ~np.isnan(values)
    if clusters is None:
        return values[known], np.ones(np.count_nonzero(known))
    _, index, sizes = np.unique(np.asarray(clusters)[known], return_inverse=True, return_counts=True)
    return np.bincount(index, values[known]) / sizes, sizes.astype(float)


def _made_up(units: np.ndarray, bounds: Bounds) -> tuple[np.ndarray, float]:
    """Where the two made-up questions stand, and the doubt about the range seen, from 0 to 1."""
    typical = np.partition(units, len(units) // 2)[len(units) // 2]
    differing = np.count_nonzero(np.abs(units - typical) > ROUNDING * (bounds[1] - bounds[0]))
    seen = np.array([units.min(), units.max()])
    limits = np.array([min(bounds[0], seen[0]), max(bounds[1], seen[1])])
    doubt = max(1 - differing / ENOUGH, 0)
    return seen + (limits - seen) * doubt, doubt
