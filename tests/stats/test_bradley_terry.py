import numpy as np
import pytest
from scipy.special import expit

from coupled.stats import bradley_terry
from coupled.stats.win_rates import Sides


def rate(battles):
    first, second, share = np.array(battles).T
    return bradley_terry.ratings(Sides.of(first, second, share, np.arange(len(share))))


def test_two_models_differ_by_their_log_odds_with_a_tie_as_half_a_win():
    ratings = rate([(0, 1, 1), (0, 1, 1), (0, 1, 0.5), (1, 0, 0.5)])
    assert ratings.value == pytest.approx([np.log(3) / 2, -np.log(3) / 2], abs=1e-12)


def test_the_fit_recovers_strengths_that_lie_far_apart():
    truth = np.array([-9.0, -4, 0, 1, 12])
    wins = 1e4 * expit(truth[:, None] - truth) * (1 - np.eye(5))
    assert bradley_terry.fit(wins) == pytest.approx(truth, abs=1e-6)


def test_an_unbeaten_model_gets_a_finite_rating_with_a_wide_interval():
    ratings = rate([(0, 1, 1), (0, 2, 1), (1, 2, 1), (1, 2, 0)] * 10)
    assert ratings.value.argmax() == 0
    assert ratings.value.sum() == pytest.approx(0, abs=1e-9)
    assert 1 < ratings.high[0] - ratings.value[0] < 5


def test_a_winless_newcomer_leaves_the_gap_between_the_others():
    ratings = rate([(0, 1, 1), (0, 1, 1), (0, 1, 1), (0, 1, 0), (2, 1, 0)]).value
    assert ratings[0] - ratings[1] == pytest.approx(np.log(3))
    assert ratings[2] < ratings[1]


def test_nothing_but_ties_still_leaves_doubt():
    ratings = rate([(0, 1, 0.5)] * 20)
    assert ratings.low[0] < -0.05 and ratings.high[0] > 0.05


def test_models_that_no_battles_join_have_no_ratings():
    assert np.isnan(rate([(0, 1, 1), (0, 1, 0), (2, 3, 1), (2, 3, 0)]).value).all()


def test_intervals_cover_when_questions_favour_models():
    rng, pairs = np.random.default_rng(0), np.array([(0, 1), (0, 2), (1, 2)])
    question, _, pair = np.indices((30, 10, 3)).reshape(3, -1)
    first, second = pairs[pair].T
    covered = []
    for _ in range(200):
        skill = rng.normal(0, 1.5, (30, 3))  # so the models are equal on average
        share = rng.random(len(pair)) < expit(skill[question, first] - skill[question, second])
        ratings = bradley_terry.ratings(Sides.of(first, second, share.astype(float), question))
        covered.append((ratings.low < 0) & (ratings.high > 0))
    assert 0.92 < np.mean(covered) < 0.98
