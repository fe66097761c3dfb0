"""The seconds that one sample of each model of a pair took. NaN where the source has no times."""

from itertools import product

import numpy as np

from coupled.analysis.compare.cross_estimate import SECONDS_UNDER
from coupled.analysis.compare.score_grid import Grid, Pair


def generating_seconds(grid: Grid, pair: Pair) -> float:
    if not pair.seeded:
        return np.nan
    shared = ~np.isnan(pair.difference)
    return float(sum(grid.values("seconds", model)[shared].mean() for model in (pair.a, pair.b)))


def scoring_seconds(grid: Grid, pair: Pair) -> float:
    """For cross-scoring, with the sample of each model's own responses that checks it."""
    shared = ~np.isnan(pair.difference)
    both = product((pair.a, pair.b), repeat=2)
    times = np.array([grid.values(SECONDS_UNDER + scorer, author)[shared] for author, scorer in both])
    return np.nan if np.isnan(times).all() else float(np.nansum(times) / pair.samples)
