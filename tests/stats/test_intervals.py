import numpy as np
import pytest
from scipy import stats

from benchmarks.simulated import scores as simulated
from benchmarks.simulated.scores import Models
from coupled.records.errors import UserError
from coupled.stats.intervals import DIFFERENCE, mean_interval


def test_mean_and_error_are_the_plain_ones():
    values = [0.2, 0.4, np.nan, 0.9, 1.0]
    interval = mean_interval(values)
    assert interval.mean == pytest.approx(0.625)
    assert interval.se == pytest.approx(stats.sem(values, nan_policy="omit"))
    assert interval.units == 4


@pytest.mark.parametrize("n", [20, 100, 1000])
def test_width_at_the_boundary_is_close_to_wilsons(n):
    wilson = stats.binomtest(0, n).proportion_ci(method="wilson").high
    wrong, right, same = mean_interval([0] * n), mean_interval([1] * n), mean_interval([0] * n, DIFFERENCE)
    assert (wrong.low, right.high, same.p, same.se) == (0, 1, 1, 0)
    for width in (wrong.high, 1 - right.low, same.high, -same.low):
        assert width == pytest.approx(wilson, rel=0.2)


def test_rounding_noise_is_no_difference():
    assert mean_interval(np.random.default_rng(0).random(500) * 1e-7, DIFFERENCE).p > 0.99


def test_one_unit_has_a_mean_and_no_interval():
    for interval in (mean_interval([1.0]), mean_interval([1, 1, 1], clusters=[7, 7, 7])):
        assert interval.mean == 1
        assert np.isnan([interval.se, interval.low, interval.high, interval.p]).all()


def test_p_agrees_with_the_interval():
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(1000):
        n, level = rng.integers(2, 60), rng.choice([0.8, 0.95, 0.99])
        values = rng.choice([-1, -0.3, 0, 0.1, 1], n, p=rng.dirichlet([0.5, 0.5, 2, 0.5, 0.5]))
        interval = mean_interval(values, DIFFERENCE, level=level)
        assert -1 <= interval.low <= interval.mean <= interval.high <= 1
        assert (interval.p < 1 - level) == (interval.low > 0 or interval.high < 0)
        outcomes.add(interval.p < 1 - level)
    assert outcomes == {True, False}


def test_clustered_error_equals_the_sandwich_formula():
    rng = np.random.default_rng(0)
    values, clusters = rng.random(40), rng.integers(9, size=40)
    sums = np.array([np.sum(values[clusters == label] - values.mean()) for label in set(clusters)])
    expected = np.sqrt(np.sum(sums**2) * len(sums) / (len(sums) - 1)) / 40
    assert mean_interval(values, clusters=clusters).se == pytest.approx(expected)


@pytest.mark.parametrize("n", [20, 100, 1000])
@pytest.mark.parametrize("losses", [0.01, 0.015, 0.02, 0.03, 0.05, 0.1, 0.2, 0.3])
def test_exact_coverage_when_questions_differ_one_way(n, losses):
    lost = np.arange(stats.binom.ppf(1e-6, n, losses), stats.binom.ppf(1 - 1e-6, n, losses) + 1)
    intervals = [mean_interval(-1.0 * (np.arange(n) < count), DIFFERENCE) for count in lost]
    coverage = stats.binom.pmf(lost, n, losses) @ [each.low <= -losses <= each.high for each in intervals]
    assert 0.93 <= coverage <= (0.97 if n * losses >= 20 else 1)


@pytest.mark.parametrize("n", [20, 100, 1000])
def test_coverage_with_repeats(n):
    assert 0.93 <= simulated.difference_coverage(Models((0.3, 0)), n, 10, studies=1500) <= 0.97


def test_clusters_restore_coverage():
    assert simulated.cluster_coverage(50, 800, cluster=False) < 0.85
    assert 0.93 <= simulated.cluster_coverage(50, 800) <= 0.97


@pytest.mark.parametrize("level", [95, 0.05, 1, np.nan])
def test_a_level_that_is_no_probability_is_refused(level):
    with pytest.raises(UserError, match="as in 0.95"):
        mean_interval([0, 1], level=level)
