"""Confidence sets that hold every model's rank at once.

The stepdown method of Mogstad, Romano, Shaikh and Wilhelm: test "j beats k" for all ordered pairs
against the critical value of their maximum, drop the pairs that are settled, and test the rest again.
A model's best possible rank is 1 + the number that beat it; its worst, the count less those it beats.
"""

from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtrit

from coupled.stats.intervals import SCORE, Bounds, check_level, cluster_means, mean_interval

DRAWS = 4000


def rank_sets(
    values: ArrayLike, bounds: Bounds = SCORE, *, clusters: ArrayLike | None = None, level: float = 0.95
) -> tuple[np.ndarray, np.ndarray]:
    """The best and worst rank [models] from `values` [questions, models]; rank 1 is the highest mean.

    Questions with a NaN are left out. Each pair's statistic is the one behind its p-value in
    `mean_interval`, and the critical values are Student's. Both keep the sets honest on few questions.
    """
    values = np.asarray(values, dtype=float)
    whole = ~np.isnan(values).any(axis=1)
    columns = np.ascontiguousarray(values[whole].T)
    labels = None if clusters is None else np.asarray(clusters)[whole]
    models, span = len(columns), bounds[1] - bounds[0]

    z = np.zeros((models, models))
    for j, k in combinations(range(models), 2):
        z[j, k] = mean_interval(columns[j] - columns[k], (-span, span), clusters=labels).z
    if np.isnan(z).any() or models == 1:
        return _sets(np.zeros((models, models), dtype=bool))
    residuals = np.array([np.multiply(*cluster_means(column - column.mean(), labels)) for column in columns])
    return _sets(_stepdown(z - z.T, residuals @ residuals.T, level, df=residuals.shape[1] - 1))


def rank_sets_from_covariance(
    estimates: ArrayLike, covariance: ArrayLike, *, df: float | None = None, level: float = 0.95
) -> tuple[np.ndarray, np.ndarray]:
    """The same for any `estimates` [models] with a `covariance` [models, models] on `df` degrees of freedom.

    A pair whose difference has no variance is never told apart.
    """
    estimates, covariance = np.asarray(estimates, dtype=float), np.asarray(covariance, dtype=float)
    z = (estimates[:, None] - estimates) / _pair_errors(covariance)
    return _sets(_stepdown(z, covariance, level, df))


def _stepdown(z: np.ndarray, covariance: np.ndarray, level: float, df: float | None) -> np.ndarray:
    """Which model beats which [models, models], from each ordered pair's statistic."""
    check_level(level)
    spectrum, axes = np.linalg.eigh(covariance)
    root = (axes * np.sqrt(spectrum.clip(0))) @ axes.T
    draws = root @ np.random.default_rng(0).standard_normal((len(z), DRAWS))  # [models, draws]
    errors = _pair_errors(covariance)

    beats = np.zeros(z.shape, dtype=bool)
    while True:
        unsettled = ~beats & ~np.eye(len(z), dtype=bool)
        largest = np.zeros(DRAWS)
        for j, rivals in enumerate(unsettled):
            gaps = (draws[j] - draws[rivals]) / errors[j, rivals, None]
            np.maximum(largest, gaps.max(axis=0, initial=0), out=largest)
        # The true value lies between one pair's and Bonferroni's, so two models get no simulation error.
        one_pair, bonferroni = -ndtri((1 - level) / np.array([2, max(unsettled.sum(), 2)]))
        critical = np.clip(np.quantile(largest, level), one_pair, bonferroni)
        if df is not None:
            critical = -stdtrit(df, ndtr(-critical))
        settled = unsettled & (z > critical)
        if not settled.any():
            return beats
        beats |= settled


def _pair_errors(covariance: np.ndarray) -> np.ndarray:
    """The standard error of each difference; infinite where it is zero up to rounding."""
    total = np.add.outer(covariance.diagonal(), covariance.diagonal())
    variance = total - 2 * covariance
    return np.sqrt(np.where(variance > 1e-12 * total, variance, np.inf))


def _sets(beats: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return 1 + beats.sum(axis=0), len(beats) - beats.sum(axis=1)
