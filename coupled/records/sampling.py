"""What decides a draw, apart from the model. Imports no torch."""

import math
from dataclasses import dataclass

from coupled.records.errors import UserError

NOISE_VERSION = 1
COUPLED_STREAM = ""  # no variant has an empty name, so no independent stream equals it


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.7  # 0 is greedy
    top_p: float = 1.0
    top_k: int = 0  # 0 is off
    max_new_tokens: int = 256

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise UserError(f"sampling.temperature must be 0 or more, not {self.temperature}.")
        if not 0 < self.top_p <= 1:
            raise UserError(f"sampling.top_p must be above 0 and at most 1, not {self.top_p}.")
        if self.top_k < 0:
            raise UserError(f"sampling.top_k must be 0 (off) or more, not {self.top_k}.")
        if self.max_new_tokens < 1:
            raise UserError(f"sampling.max_new_tokens must be 1 or more, not {self.max_new_tokens}.")
