"""The seconds that one sample of each model of a pair took. NaN where the source has no times."""

from itertools import product

import numpy as np

from coupled.analysis.compare.score_grid import Grid, Pair
from coupled.store.rows import SECONDS_UNDER


def generating_seconds(grid: Grid, pair: Pair) -> float:
    if not pair.seeded:
        return np.nan
    return float(sum(grid.values("seconds", model)[pair.shared].mean() for model in (pair.a, pair.b)))


def scoring_seconds(grid: Grid, pair: Pair) -> float:
    """For cross-scoring, with the sample of each model's own responses that checks it."""
    both = product((pair.a, pair.b), repeat=2)
    times = np.array([grid.values(SECONDS_UNDER + scorer, author)[pair.shared] for author, scorer in both])
    return np.nan if np.isnan(times).all() else float(np.nansum(times) / pair.samples)
