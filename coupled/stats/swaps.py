"""Whether two models change places between prompt formats, beyond noise."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from coupled.stats.intervals import DIFFERENCE, Interval, mean_interval

SHORTLIST = 16  # formats that get the full interval, out of what may be thousands


class Swap(NamedTuple):
    best: int  # the format in which the first model leads most clearly
    lead: Interval
    worst: int  # and that in which it trails most clearly
    lag: Interval
    p: float


def swap(differences: np.ndarray, level: float = 0.95) -> Swap:
    """Test that `differences` [questions, formats] have a mean above 0 in one format and below in another.

    Both halves must hold, so the p-value is the larger of the two. Each half picks the best of all the
    formats, and pays for that by Bonferroni's rule, as do the intervals. Columns need two values each.
    """
    formats = differences.shape[1]
    count = np.count_nonzero(~np.isnan(differences), axis=0)
    rough = np.nanmean(differences, axis=0) / np.sqrt((np.nanvar(differences, axis=0) + 2 / count) / count)
    order = np.argsort(rough)
    found = {
        int(column): mean_interval(differences[:, column], DIFFERENCE, level=1 - (1 - level) / formats)
        for column in np.union1d(order[:SHORTLIST], order[-SHORTLIST:])
    }
    best, worst = (
        max(found, key=lambda column: found[column].z),
        min(found, key=lambda column: found[column].z),
    )
    p = formats * ndtr(-min(found[best].z, -found[worst].z))
    return Swap(best, found[best], worst, found[worst], float(min(p, 1)))
