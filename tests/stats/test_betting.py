import numpy as np
import pytest

from benchmarks.simulated.scores import gate_rate, wins_and_losses
from coupled.stats.betting import evidence_above, fewest_questions, log_wealth


@pytest.mark.parametrize(("wins", "losses"), [(0, 0.01), (0.01, 0.02), (0.1, 0.11)])
def test_a_model_at_the_margin_seldom_passes_though_looked_at_after_every_question(wins, losses):
    assert gate_rate(wins, losses, 0.01, 2000, studies=800, every_look=True) <= 0.05


def test_losing_one_in_a_hundred_of_300_does_not_pass():
    assert gate_rate(0, 0.01, 0.01, 300, studies=500) <= 0.05


def test_an_equal_model_passes_in_the_end():
    assert gate_rate(0.01, 0.01, 0.01, 10_000, studies=100) >= 0.95


def test_wealth_is_a_fair_game_at_the_threshold():
    """Over all 3^7 sequences, so a bet that saw its own question would show."""
    outcomes = np.indices([3] * 7).reshape(7, -1).T
    values, chances = np.array([-1.0, 0, 1])[outcomes], np.array([0.3, 0.6, 0.1])[outcomes].prod(axis=1)
    np.testing.assert_allclose(chances @ np.exp(log_wealth(values, -0.2, 0.2, limit=1)), 1)


def test_later_questions_leave_earlier_looks_alone():
    values = wins_and_losses(0.05, 0.05, 400, np.random.default_rng(0))
    np.testing.assert_allclose(
        log_wealth(values, -0.02, 0.02, 1)[:150], log_wealth(values[:150], -0.02, 0.02, 1)
    )


def test_an_identical_copy_passes_when_it_was_told_that_it_would():
    total = 50 + int(evidence_above(np.zeros(50), -0.01, 0.01, 1, 0.05).needed)
    assert fewest_questions(0.01, 0.05) == 300 < total < 450
    assert evidence_above(np.zeros(total + 2), -0.01, 0.01, 1, 0.05).needed == 0
    assert evidence_above(np.zeros(total - 5), -0.01, 0.01, 1, 0.05).needed > 0


def test_the_bound_clears_the_threshold_just_when_the_evidence_suffices():
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(60):
        evidence = evidence_above(wins_and_losses(0.05, 0.05, 300, rng), -0.05, 0.05, 1, 0.05)
        assert (evidence.bound > -0.05) == (evidence.log_wealth >= np.log(20)) == (evidence.needed == 0)
        outcomes.add(evidence.needed == 0)
    assert outcomes == {True, False}
