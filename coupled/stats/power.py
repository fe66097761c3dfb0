"""How many questions an aim needs, from the variance that a pilot showed."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri, stdtrit

from coupled.stats.betting import bets
from coupled.stats.intervals import ENOUGH
from coupled.stats.seeds import PerQuestion, within

STUDIES = 1000  # simulated for each plan, which gives its power to about a point
LEVELS = 15  # the distinct values that a simulated question can take


class Components(NamedTuple):
    """The variance of a question's mean over k seeds is `between + within / k`."""

    between: float
    within: float  # NaN if the pilot had one seed; `between` then holds it all

    def variance(self, seeds: float) -> float:
        return self.between + float(np.nan_to_num(self.within)) / seeds


def components(values: PerQuestion) -> Components:
    present = values.count > 0
    noise, total = within(values.variance), float(np.var(values.mean[present], ddof=1))
    return Components(max(total - float(np.nan_to_num(noise) * np.mean(1 / values.count[present])), 0), noise)


def questions_to_detect(
    shape: np.ndarray, variance: float, diff: float, span: float, level: float, power: float
) -> int:
    """The questions at which `mean_interval` leaves out 0 with probability `power`.

    Questions are spread like `shape` [draws] within +-`span`, but with the mean `diff` and this variance.
    The two made-up questions count: they stand far out until `ENOUGH` questions differ, and then about
    two deviations from the mean.
    """
    differing = max(np.mean(shape != np.median(shape)), diff / span)
    near = min(2 * np.sqrt(variance), span)

    def surplus(n: float) -> float:
        doubt = max(1 - n * differing / ENOUGH, 0)
        made_up = 2 * (1 + doubt) * (near + (span - near) * doubt) ** 2
        critical = stdtrit(n - 1, (1 + level) / 2) * np.sqrt(n * variance + made_up)
        return float(n * diff - critical - ndtri(power) * np.sqrt(n * variance))

    return 2 if surplus(2) >= 0 else int(np.ceil(brentq(surplus, 2, 1e18, maxiter=500)))


def questions_to_certify(
    shape: np.ndarray, variance: float, margin: float, limit: float, level: float, power: float
) -> int:
    """The questions at which the betting test passes an equally good model with probability `power`.

    The test has no formula, so it is simulated, on questions spread like `shape` [draws] but with a mean of
    0 and this variance. Bets change once per stretch of 3% more questions, so any size takes little time.
    """
    values, chances = _levels(shape, variance, limit)
    gains, rng = values + margin, np.random.default_rng(0)
    total, squares, wealth = np.zeros((3, STUDIES))
    count, reached = 0, -np.inf
    while True:
        step = max(count // 33, 1, min(int(0.1 / margin), 10 + count // 4))
        drawn = rng.multinomial(step, chances, size=STUDIES)  # [studies, levels]
        placed = bets(np.array(count), total, squares, margin, limit - margin)
        wealth += np.sum(drawn * np.log1p(np.outer(placed, gains)), axis=1)
        total += drawn @ gains
        squares += drawn @ gains**2
        count += step
        before, reached = reached, float(np.quantile(wealth, 1 - power))
        if (over := reached + np.log(1 - level)) >= 0:
            return int(np.ceil(count - step * over / (reached - before)))


def _levels(shape: np.ndarray, variance: float, limit: float) -> tuple[np.ndarray, np.ndarray]:
    """A few values and their chances, with the outline of `shape`, a mean of 0 and this variance."""
    if np.ptp(shape) == 0:
        shape = np.array([-1.0, 1.0])
    level = np.rint((shape - shape.min()) / np.ptp(shape) * (LEVELS - 1)).astype(int)
    sizes = np.bincount(level)
    values = np.bincount(level, shape - shape.mean())[sizes > 0] / sizes[sizes > 0]
    chances = sizes[sizes > 0] / len(shape)
    values *= np.sqrt(variance / (chances @ values**2))
    if np.abs(values).max() <= limit:
        return values, chances
    # Scaled up, the outline leaves the scale. Whole wins and losses have the same variance within it.
    share = min(variance / limit**2, 1)
    return np.array([-limit, 0, limit]), np.array([share / 2, 1 - share, share / 2])
