from itertools import permutations

import numpy as np
import pytest

from coupled.stats.spread import deviations, products, spread, variance_slope


def scores_with(rng, sd, questions, formats, shared_noise=False):
    effects = rng.normal(size=formats)
    effects = (effects - effects.mean()) / effects.std(ddof=1) * sd
    draws = rng.random((questions, 1 if shared_noise else formats))
    return (draws < rng.uniform(0.35, 0.65, (questions, 1)) + effects).astype(float)


def test_products_agree_with_the_slow_definition():
    parts = np.random.default_rng(0).normal(size=(6, 3))

    def slow(rows):
        return np.mean([a @ b for a, b in permutations(rows, 2)])

    total, without_each = products(parts)
    assert total == pytest.approx(slow(parts))
    assert without_each == pytest.approx([slow(np.delete(parts, row, 0)) for row in range(6)])


@pytest.mark.parametrize(
    ("sd", "questions", "formats", "shared_noise"),
    [(0, 24, 12, False), (0.1, 24, 12, False), (0.03, 200, 2, False), (0.02, 200, 12, True)],
)
def test_the_variance_is_unbiased_and_its_interval_covers(sd, questions, formats, shared_noise):
    rng = np.random.default_rng(1)
    found = [
        spread(deviations(scores_with(rng, sd, questions, formats, shared_noise)), formats)
        for _ in range(400)
    ]
    variances = [each.variance for each in found]
    assert abs(np.mean(variances) - sd**2) < 3 * np.std(variances) / 20
    assert np.mean([each.seen**2 for each in found]) > sd**2 + 3 * np.std(variances) / 20
    assert np.mean([each.low <= sd <= each.high for each in found]) >= 0.93


def test_no_movement_still_leaves_an_interval_that_shrinks_with_questions():
    few, many = (spread(deviations(np.ones((n, 4))), 4) for n in (10, 1000))
    assert few.sd == few.low == 0
    assert few.high > 0.1 > 0.01 > many.high > 0


def test_a_format_that_met_only_hard_questions_is_not_marked_down():
    effects = np.array([-0.1, 0.0, 0.1])
    scores = np.linspace(0.2, 0.8, 10)[:, None] + effects
    scores[6:, 2] = np.nan
    assert deviations(scores).mean(axis=0) == pytest.approx(effects, abs=1e-4)


def test_the_slope_of_two_models_is_their_difference_in_variance():
    rng = np.random.default_rng(2)
    parts = [deviations(scores_with(rng, sd, 2000, 8)) for sd in (0.1, 0.0)]
    _, low, high = variance_slope(parts, np.array([8.0, 10.0]), np.ones(2))
    assert low < -(0.1**2) / 2 < high < 0
