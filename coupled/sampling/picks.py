"""What every sampling kernel takes and gives."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

FREE = -1  # in `Picks.forced`: sample the token


class Picks(NamedTuple):
    """The tokens to pick in one step. Each field has one entry per pick."""

    source: np.ndarray  # int64: the row of logits to pick from, which picks may share
    key: np.ndarray  # int64: from `noise.step_keys`
    temperature: np.ndarray  # float64: 0 is greedy
    top_p: np.ndarray  # float64
    top_k: np.ndarray  # int64: 0 is off
    forced: np.ndarray  # int64: a token to score in place of sampling one, or FREE


# (float32 logits [rows, tokens], token keys [tokens], picks) -> float64 [picks, 3]: the token, its
# log-probability under the sampling distribution, and the likeliest token. One tensor means one
# transfer from a GPU. The log-probability is NaN where the logits give no distribution.
Kernel = Callable[[torch.Tensor, torch.Tensor, Picks], torch.Tensor]
