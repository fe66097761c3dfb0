import numpy as np
import pytest
from scipy.stats import binomtest

from coupled.stats.consistency import cluster_vectors, consistency, proportion_interval


def test_consistency_is_the_sum_of_share_times_its_log():
    found = consistency([10, 5, 5, 8, 1, 1], [0, 1, 1, 2, 2, 2])
    assert found == pytest.approx([0, -np.log(2), 0.8 * np.log(0.8) + 0.2 * np.log(0.1)])


@pytest.mark.parametrize("right", [0, 1, 7, 10])
def test_the_interval_is_wilsons(right):
    expected = binomtest(right, 10).proportion_ci(0.9, "wilson")
    assert proportion_interval(right / 10, 10, 0.9) == pytest.approx(tuple(expected))


def test_a_reply_between_two_answers_does_not_join_them():
    angles = np.radians([0, 0, 0, 28, 58, 58, 58])  # each step alone is near enough
    labels = cluster_vectors(np.column_stack([np.cos(angles), np.sin(angles)]), 0.85)
    assert len(set(labels[:4])) == len(set(labels[4:])) == 1
    assert labels[0] != labels[-1]
