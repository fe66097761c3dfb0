"""Average win rates from battles, with errors clustered by question.

As in the paper, a tie is a win for nobody, and a model's average gives each rival the same weight.
"""

from typing import NamedTuple

import numpy as np

from coupled.stats.intervals import mean_interval

MAX_CLUSTERS = 2000  # more questions are dealt into this many groups, which are as independent as they


class Sides(NamedTuple):
    """Each battle twice, once from each model's side. The arrays are [2 * battles]."""

    model: np.ndarray
    rival: np.ndarray
    share: np.ndarray  # 1 for a win, 0.5 for a tie, 0 for a loss
    cluster: np.ndarray
    models: int
    clusters: int

    @classmethod
    def of(cls, first: np.ndarray, second: np.ndarray, share: np.ndarray, question: np.ndarray) -> "Sides":
        """From arrays [battles]. Models are numbered from 0 with no gap; `share` is the first's."""
        cluster = np.unique(question, return_inverse=True)[1] % MAX_CLUSTERS
        model, rival = np.r_[first, second].astype(np.int64), np.r_[second, first].astype(np.int64)
        sizes = int(model.max()) + 1, int(cluster.max()) + 1
        return cls(model, rival, np.r_[share, 1 - share], np.r_[cluster, cluster], *sizes)

    def by_pair(self, values: np.ndarray | None = None) -> np.ndarray:
        """Sums of `values`, or counts, [models, rivals]."""
        sums = np.bincount(self.model * self.models + self.rival, values, self.models**2)
        return sums.reshape(self.models, self.models).astype(float)

    def by_cluster(self, values: np.ndarray | None = None) -> np.ndarray:
        """Sums of `values`, or counts, [clusters, models]."""
        sums = np.bincount(self.cluster * self.models + self.model, values, self.clusters * self.models)
        return sums.reshape(self.clusters, self.models).astype(float)


class Estimates(NamedTuple):
    value: np.ndarray  # [models]
    low: np.ndarray  # NaN where there is no interval
    high: np.ndarray
    covariance: np.ndarray  # [models, models]


def average_win_rates(sides: Sides, level: float = 0.95) -> Estimates:
    """Each model's mean, over the rivals that it met, of the share of their battles that it won.

    Where every question has the same battles, this is `mean_interval` of the per-question averages.
    """
    wins = (sides.share == 1).astype(float)
    counts = sides.by_pair()
    rates = sides.by_pair(wins) / counts.clip(1)
    rivals = np.count_nonzero(counts, axis=1)
    average = rates.sum(axis=1) / rivals
    errors = sides.by_cluster(_pulls(sides, wins, rates, average)) / rivals

    present = sides.by_cluster() > 0
    ends = np.empty((2, sides.models))
    for model, met in enumerate(present.T):
        own = errors[met, model]
        questions = average[model] + (own - own.mean()) * np.sqrt(len(own) * (len(own) - 1))
        interval = mean_interval(questions, level=level)
        ends[:, model] = interval.low, interval.high

    # A model that wins every question is still uncertain: by about one question's worth.
    covariance = errors.T @ errors
    floor = 1 / (present.sum(axis=0) + 1) ** 2
    covariance += np.diag((floor - covariance.diagonal()).clip(0))
    return Estimates(average, ends[0], ends[1], covariance)


def _pulls(sides: Sides, wins: np.ndarray, rates: np.ndarray, average: np.ndarray) -> np.ndarray:
    """How far each battle pulls its pair's rate, scaled so that squared cluster sums give the variance.

    The rate was fitted to these same clusters, so each residual is enlarged by its cluster's leverage
    (Bell and McCaffrey's CR2). A pair that met in one cluster alone has no residual about its own
    rate, and is measured from the model's average.
    """
    cell = (sides.cluster * sides.models + sides.model) * sides.models + sides.rival
    _, index, sizes = np.unique(cell, return_inverse=True, return_counts=True)
    total = sides.by_pair()[sides.model, sides.rival]
    elsewhere = total - sizes[index]
    about_pair = (wins - rates[sides.model, sides.rival]) / np.sqrt(total * elsewhere.clip(1))
    return np.where(elsewhere > 0, about_pair, (wins - average[sides.model]) / total)
