"""The noise, as a pure function of stream, seed, question, step and token.

This is a stored format. Any change to a value needs a new `NOISE_VERSION`, and the CPU and Triton
kernels must follow. Keys are unsigned 64-bit numbers held in int64, whose products wrap alike.
"""

import numpy as np
import torch

from coupled.records.digest import digest

# The constants of SplitMix64 (Steele, Lea and Flood, 2014).
STRIDE = 0x9E3779B97F4A7C15
FIRST = 0xBF58476D1CE4E5B9
SECOND = 0x94D049BB133111EB


def response_key(stream: str, seed: int, question_id: str) -> int:
    return _signed(int(digest(stream, int(seed), question_id), 16))


def step_keys(response_keys: np.ndarray, steps: np.ndarray | int) -> np.ndarray:
    """The key of each response's next token, where `steps` counts the tokens generated so far."""
    counters = torch.from_numpy(response_keys) + (torch.as_tensor(steps).long() + 1) * _signed(STRIDE)
    return mix(counters).numpy()


def gumbel(step_keys: torch.Tensor, token_keys: torch.Tensor) -> torch.Tensor:
    """[rows] and [tokens] keys -> [rows, tokens] standard Gumbel noise in float64."""
    return gumbel_of_bits(mix(step_keys[:, None] ^ token_keys[None, :]))


def gumbel_of_bits(bits: torch.Tensor) -> torch.Tensor:
    # 52 bits and a half fill a float64 exactly, so the uniform is never 0 or 1.
    uniform = (_shift(bits, 12).double() + 0.5) * 2.0**-52
    return -torch.log(-torch.log(uniform))


def mix(bits: torch.Tensor) -> torch.Tensor:
    bits = (bits ^ _shift(bits, 30)) * _signed(FIRST)
    bits = (bits ^ _shift(bits, 27)) * _signed(SECOND)
    return bits ^ _shift(bits, 31)


def _shift(bits: torch.Tensor, places: int) -> torch.Tensor:
    """Shift right as if unsigned."""
    return (bits >> places) & ((1 << (64 - places)) - 1)


def _signed(value: int) -> int:
    return value - (1 << 64) if value >> 63 else value
