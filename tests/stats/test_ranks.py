import numpy as np
import pytest

from benchmarks.simulated.scores import Models, rank_coverage
from coupled.stats.intervals import DIFFERENCE, mean_interval
from coupled.stats.ranks import rank_sets, rank_sets_from_covariance


def sets(found):
    return list(zip(*(ranks.tolist() for ranks in found), strict=True))


def test_clear_gaps_give_single_ranks_and_identical_models_share_theirs():
    luck = np.random.default_rng(0).random((500, 1))
    assert sets(rank_sets(luck < [0.5, 0.9, 0.5, 0.1])) == [(2, 3), (1, 1), (2, 3), (4, 4)]


def test_with_too_little_any_rank_is_possible():
    assert sets(rank_sets([[1, 0, 0]])) == [(1, 3)] * 3
    assert sets(rank_sets(np.ones((30, 2)))) == [(1, 2)] * 2
    assert sets(rank_sets(np.ones((30, 1)))) == [(1, 1)]


def test_two_models_are_told_apart_just_when_their_p_value_says_so():
    rng = np.random.default_rng(0)
    for _ in range(100):
        values = 1.0 * (rng.random((25, 2)) < [0.7, 0.4])
        low, high = rank_sets(values)
        assert (low[0] == high[0]) == (mean_interval(values @ [1, -1], DIFFERENCE).p < 0.05)


def test_stepping_down_settles_a_pair_that_one_step_would_not():
    # The first two are 2.75 errors apart; one step over all six models needs 2.85.
    estimates = np.array([0, 2.75 * np.sqrt(2), 20, 40, 60, 80])
    assert sets(rank_sets_from_covariance(estimates, np.eye(6)))[:2] == [(6, 6), (5, 5)]
    estimates[2:] = 20
    assert sets(rank_sets_from_covariance(estimates, np.eye(6)))[:2] == [(5, 6), (5, 6)]


@pytest.mark.parametrize("seeds", [1, 10])
def test_six_equal_models_on_twenty_questions_are_covered_at_once(seeds):
    assert rank_coverage(Models((0.0,) * 6), 20, seeds, studies=300) >= 0.93
