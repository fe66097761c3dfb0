import numpy as np
import pytest

from benchmarks.simulated.scores import Models, saved_coverage
from coupled.stats.seeds import per_question, sampling_error, sampling_freedom, saved_share


def test_a_question_with_one_seed_borrows_the_others_variance():
    summary = per_question(np.array([1, 0, 1, 1, 1, np.nan, 0, np.nan]), starts=np.array([0, 2, 5, 7]))
    np.testing.assert_array_equal(summary.count, [2, 3, 1, 0])
    np.testing.assert_array_equal(summary.mean, [0.5, 1, 0, np.nan])
    np.testing.assert_array_equal(summary.variance, [0.5, 0, np.nan, np.nan])
    assert sampling_error(summary) == pytest.approx(np.sqrt(0.5 / 2 + 0 / 3 + 0.25 / 1) / 3)


def test_equal_scores_have_no_variance_though_their_mean_rounds():
    summary = per_question(np.full(6, 0.1), starts=np.array([0, 3]))
    assert not summary.variance.any()
    assert np.isnan(saved_share(summary.variance, summary.variance)).all()


def test_saving_everything_keeps_an_interval_that_narrows_with_questions():
    few, many = (saved_share(np.zeros(n), np.full(n, 0.4)) for n in (20, 2000))
    assert few[0] == few[2] == 1
    assert few[1] < 0.9 < 0.99 < many[1] < 1


@pytest.mark.parametrize("models", [Models((0.3, 0)), Models((0.05, 0), 0.05, 0.98)])
def test_the_interval_of_saved_covers(models):
    assert 0.93 <= saved_coverage(models, 100, 5, studies=600) <= 0.99


def test_the_freedom_of_the_sampling_error_is_that_of_the_questions_that_carry_it():
    def freedom(*questions):
        starts = np.cumsum([0, *map(len, questions)])[:-1]
        return sampling_freedom(per_question(np.concatenate(questions, dtype=float), starts))

    assert freedom([0, 1, 0, 0], [1, 1, 1, 1], [0]) == pytest.approx(3)
    assert np.isnan(freedom([1, 1], [0]))
    assert freedom(*np.random.default_rng(0).normal(size=(5000, 2))) == pytest.approx(5000, rel=0.1)
