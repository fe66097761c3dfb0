"""What the numba kernels share: compiler settings, threads, and an exp that vectorises."""

from typing import Any

import numba
import numpy as np
import torch
from numba.extending import intrinsic

# Sums may be reordered, which lets them vectorise. Infinities and NaN keep their meaning.
_MATH = {"reassoc", "contract", "nsz"}
inline = numba.njit(inline="always", fastmath=_MATH, error_model="numpy")
serial = numba.njit(cache=True, fastmath=_MATH, error_model="numpy")
threaded = numba.njit(cache=True, parallel=True, fastmath=_MATH, error_model="numpy")
strict = numba.njit(cache=True, error_model="numpy")


def follow_torch_threads() -> int:
    """Give numba as many threads as torch has, and return that number."""
    wanted = torch.get_num_threads()
    threads = min(wanted, numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    numba.set_num_threads(threads)
    if torch.get_num_threads() != wanted:  # numba resets the shared OpenMP pool as it starts
        torch.set_num_threads(wanted)
    return threads


@intrinsic
def _float_of_bits(_: Any, bits: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(numba.float32))

    return numba.float32(numba.int32), build


@inline
def exp_below_zero(x: np.float32) -> np.float32:
    """exp(x) for x <= 0, as 2^n times a Taylor series. It bottoms out at 2^-100."""
    f = np.float32
    power = x * f(1.4426950408889634)
    power = power if power > f(-100) else f(-100)
    whole = np.floor(power + f(0.5))
    r = (power - whole) * f(0.6931471805599453)
    series = f(1 / 24) + r * (f(1 / 120) + r * f(1 / 720))
    series = f(1) + r * (f(1) + r * (f(1 / 2) + r * (f(1 / 6) + r * series)))
    return series * _float_of_bits(np.int32((np.int32(whole) + 127) << 23))  # type: ignore[call-arg]
