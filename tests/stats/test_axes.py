from itertools import product

import numpy as np
import pytest

from benchmarks.simulated.prompts import sample_formats
from coupled.stats.axes import Design, axis_effects, group_difference, questions_test
from coupled.stats.multiple import holm
from coupled.stats.spread import deviations


def sampled(count):
    return Design({axis: values.to_numpy() for axis, values in sample_formats(count).items()})


def study(rng, design, effects, questions=200):
    """Each question also reacts to each axis in its own way, which moves no mean."""
    own = sum(rng.uniform(-0.08, 0.08, (questions, 8))[:, codes] for codes in design.axes.values())
    return deviations((rng.random(own.shape) < 0.5 + effects + own).astype(float))


def named(parts, design):
    effects = axis_effects(parts, design)
    return {
        axis for axis, p in zip(effects, holm([each.p for each in effects.values()]), strict=True) if p < 0.05
    }


@pytest.mark.parametrize(("count", "quirks"), [(12, 0), (12, 0.05), (36, 0), (36, 0.05)])
def test_an_axis_is_seldom_named_where_none_matters(count, quirks):
    rng, design = np.random.default_rng(0), sampled(count)
    studies = [study(rng, design, quirks * rng.normal(size=count)) for _ in range(150)]
    assert np.mean([bool(named(parts, design)) for parts in studies]) <= 0.07


@pytest.mark.parametrize("count", [12, 36])
def test_a_planted_axis_is_named_and_not_its_chance_companions(count):
    rng, design = np.random.default_rng(1), sampled(count)
    effects = np.where(design.axes["enumerator"] < 3, 0.12, -0.12)
    assert design.separable("enumerator") == (count == 36)
    assert np.mean([named(study(rng, design, effects), design) == {"enumerator"} for _ in range(30)]) >= 0.85


def test_on_a_full_grid_each_axis_gets_its_own_standard_deviation():
    first, second = np.array(list(product(range(2), range(3)))).T
    effects = 0.2 * first + 0.05 * second
    found = axis_effects(deviations(np.tile(effects, (30, 1))), Design({"first": first, "second": second}))
    assert found["first"].sd == pytest.approx(np.std(0.2 * first, ddof=1))
    assert found["second"].sd == pytest.approx(np.std(0.05 * second, ddof=1))


def test_axes_that_always_change_together_are_not_told_apart():
    codes = np.arange(12) % 3
    design = Design({"one": codes, "twin": codes, "other": np.arange(12) % 4})
    assert named(study(np.random.default_rng(2), design, 0.15 * (codes - 1)), design) == set()


def test_a_group_difference_holds_the_other_axes_fixed():
    enumerator, template = np.array([0, 0, 0, 1, 1, 1]), np.array([0, 0, 1, 0, 1, 1])
    parts = deviations(np.tile(0.5 - 0.1 * enumerator + 0.3 * template, (30, 1)))
    design = Design({"enumerator": enumerator, "template": template})
    difference, low, high = group_difference(parts, design, "enumerator", (2 * enumerator - 1) / 3)
    assert difference == pytest.approx(-0.1)  # the plain difference of the two groups is 0
    assert low < difference < high


def test_three_questions_that_agree_prove_nothing():
    assert questions_test(np.ones((3, 1))) == 0.25
    assert questions_test(np.zeros((50, 2))) == 1
