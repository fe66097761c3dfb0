import numpy as np
import pytest

from coupled.stats.decisions import decision_accuracy

TARGET = np.array([1.0, 2, 3, 4])


@pytest.mark.parametrize(
    ("small", "expected"),
    [
        ([[1, 2, 4, 3]], 5 / 6),
        ([[1, 2, 3, 3]], 5.5 / 6),
        ([[1, 2, 3, 4], [4, 3, 2, 1]], 0.5),  # each seed decides alone
        ([[2, 1, 3, np.nan]], 2 / 3),
    ],
)
def test_the_share_of_pairs_in_the_same_order(small, expected):
    assert decision_accuracy(np.array(small, dtype=float), TARGET)[0] == pytest.approx(expected)


def test_a_tie_in_the_target_is_no_decision_and_a_clean_sweep_keeps_an_interval():
    accuracy, low, high = decision_accuracy(np.array([[2.0, 1, 3]]), np.array([1.0, 1, 3]))
    assert low < accuracy == high == 1


def test_the_interval_covers_the_truth_for_normal_scores():
    rng, truth = np.random.default_rng(0), 0.5 + np.arcsin(0.5**0.5) / np.pi  # Kendall's tau at r = 0.707
    targets = rng.normal(size=(400, 25))
    found = [decision_accuracy(target + rng.normal(size=(3, 25)), target) for target in targets]
    assert np.mean([low <= truth <= high for _, low, high in found]) >= 0.92
