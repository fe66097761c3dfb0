import numpy as np
import pytest

from coupled.stats.betting import log_wealth
from coupled.stats.power import components, questions_to_certify, questions_to_detect
from coupled.stats.seeds import per_question


def test_components_recover_the_planted_variances():
    rng = np.random.default_rng(0)
    values = rng.normal(0, 0.1, (5000, 1)) + rng.normal(0, 0.3, (5000, 4))
    parts = components(per_question(values.ravel(), np.arange(0, 20_000, 4)))
    assert parts == pytest.approx((0.01, 0.09), rel=0.1)


def test_a_large_study_follows_the_textbook_formula():
    found = questions_to_detect(np.linspace(-1, 1, 9), 0.2, 0.005, 1, 0.95, 0.8)
    assert found == pytest.approx(7.849 * 0.2 / 0.005**2, rel=0.01)


@pytest.mark.parametrize("margin", [0.002, 0.01, 0.1])
def test_an_identical_copy_is_planned_at_the_questions_where_it_passes(margin):
    passes_at = 1 + np.argmax(log_wealth(np.zeros(5000), -margin, margin, 1) >= np.log(20))
    assert questions_to_certify(np.zeros(9), 0, margin, 1, 0.95, 0.8) == pytest.approx(passes_at, rel=0.06)
