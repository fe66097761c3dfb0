import numpy as np

from coupled.stats.multiple import holm


def test_holm_by_hand():
    adjusted = holm([0.04, np.nan, 0.01, 0.03, 0.9])
    np.testing.assert_allclose(adjusted, [0.09, np.nan, 0.04, 0.09, 0.9])
    np.testing.assert_allclose(holm([0.6, 0.7]), [1, 1])
