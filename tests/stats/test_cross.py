import numpy as np
import pytest

from coupled.stats import cross


def test_centres_use_earlier_scores_only():
    scores, question = np.array([1, 0.5, 1, 0, 0, 1]), np.array([0, 0, 0, 1, 1, 4])
    second, third = (0.5 + 2.5 / 3) / 2, (0.5 + 2.5 / 3 + 0) / 3
    expected = [0.5, 1.5 / 2, 2 / 3, second, second / 2, third]
    np.testing.assert_allclose(cross.centres(scores, question), expected)


@pytest.mark.parametrize("centre", [0, 0.3, 1])
def test_the_terms_average_to_the_difference_also_where_supports_differ(centre):
    a, b, score = np.array([0.5, 0.3, 0.2, 0]), np.array([0.1, 0.6, 0, 0.3]), np.array([1, 0, 0.5, 1])
    with np.errstate(divide="ignore"):
        terms = cross.terms(score, centre, np.log(a) - np.log(b))
    assert a @ terms + b @ terms == pytest.approx((a - b) @ score)


def test_divergence_is_exact_on_responses_in_their_true_proportions():
    counts_a, counts_b = np.array([5, 3, 2]), np.array([1, 6, 3])
    ratio = np.log(counts_a / counts_b)
    found = cross.divergence(np.repeat(ratio, counts_a), np.repeat(ratio, counts_b))
    assert found == pytest.approx(counts_b / 10 @ -ratio)


def test_divergence_is_infinite_only_if_b_gives_what_a_cannot():
    assert cross.divergence(np.zeros(2), np.array([0, -np.inf])) == np.inf
    assert cross.divergence(np.array([0, np.inf]), np.zeros(2)) == 0.5


def test_a_checked_sample_stands_for_all_only_if_its_shift_is_clear():
    noise, unchecked = np.random.default_rng(0).normal(0, 0.01, 50), np.full(4950, np.nan)
    biased, noisy, none = np.r_[noise + 0.02, unchecked], np.r_[noise, unchecked], np.full(5000, np.nan)
    assert cross.forcing_shift([biased, none]) == pytest.approx(0.02, rel=0.2)
    assert abs(cross.forcing_shift([noisy, none])) < 1e-4
    assert cross.forcing_shift([none, none]) == 0
