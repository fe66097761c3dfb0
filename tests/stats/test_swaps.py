import numpy as np

from coupled.stats.swaps import swap


def differences(rng, gaps, questions=300):
    shape = (questions, len(gaps))
    return (rng.random(shape) < 0.5 + np.array(gaps)).astype(float) - (rng.random(shape) < 0.5)


def test_a_swap_names_its_two_formats_among_many():
    gaps = np.zeros(100)
    gaps[[17, 62]] = 0.3, -0.3
    found = swap(differences(np.random.default_rng(0), gaps))
    assert (found.best, found.worst) == (17, 62)
    assert found.p < 0.001 and found.lead.low > 0 > found.lag.high


def test_a_lead_that_only_shrinks_to_a_tie_is_no_swap():
    rng = np.random.default_rng(1)
    assert np.mean([swap(differences(rng, [0.3] + [0] * 7)).p < 0.05 for _ in range(300)]) <= 0.07
