from itertools import combinations

import numpy as np
import pytest

from coupled.stats.pass_at_k import pass_at_k


@pytest.mark.parametrize("k", [1, 2, 5])
def test_equals_the_share_of_subsets_that_hold_a_right_sample(k):
    expected = [np.mean([min(subset) < right for subset in combinations(range(5), k)]) for right in range(6)]
    np.testing.assert_allclose(pass_at_k(np.full(6, 5), np.arange(6), k), expected)


def test_more_than_the_samples_is_refused():
    with pytest.raises(ValueError, match="fewer than 3"):
        pass_at_k(np.array([5, 2]), np.array([0, 0]), 3)
