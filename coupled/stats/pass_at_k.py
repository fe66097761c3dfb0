"""The unbiased estimate of pass@k (Chen et al., arXiv 2107.03374)."""

import numpy as np


def pass_at_k(samples: np.ndarray, right: np.ndarray, k: int) -> np.ndarray:
    """The chance [questions] of a right one among k of the `samples`, drawn without replacement."""
    if np.any(samples < k):
        raise ValueError(f"pass@{k} is not defined for fewer than {k} samples")
    all_wrong = np.ones(len(samples))
    for drawn in range(k):
        all_wrong *= np.maximum(samples - right - drawn, 0) / (samples - drawn)
    return 1 - all_wrong
