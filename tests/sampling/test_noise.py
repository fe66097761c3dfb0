import hashlib
import math

import numpy as np
import pytest
import torch
from scipy import stats

from coupled.records.sampling import NOISE_VERSION
from coupled.sampling.keys import Piece, token_keys
from coupled.sampling.noise import gumbel, gumbel_of_bits, response_key, step_keys

PIECES = [Piece("text", b" the"), Piece("byte", b"\n"), Piece("special", b"<s>"), Piece("special", b"</s>")]


def noise(stream="", seed=0, question="q", step=0, keys=None):
    keys = token_keys(PIECES, end=3) if keys is None else keys
    step_key = step_keys(np.array([response_key(stream, seed, question)]), step)
    return gumbel(torch.from_numpy(step_key), torch.from_numpy(keys))[0].numpy()


def test_golden_values():
    """Stored studies depend on these. If they change, so must NOISE_VERSION."""
    assert NOISE_VERSION == 1
    assert noise() == pytest.approx(
        [-0.7028504913763, 0.8652671007842, 3.9904228572124, 1.435545635798], abs=1e-12
    )
    assert noise("m+rtn8", 7, "0123456789abcdef", 300) == pytest.approx(
        [-0.1291395576835, 0.4094125541948, 0.73512687005, 1.0739321492188], abs=1e-12
    )


def test_the_noise_is_the_documented_function():
    def blake(text, order):
        return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), order)

    def mix(z):
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    step_key = mix((blake(b'["",3,"q"]', "big") + 6 * 0x9E3779B97F4A7C15) % 2**64)
    uniform = ((mix(step_key ^ blake(b"text:0: the", "little")) >> 12) + 0.5) / 2**52
    assert noise(seed=3, step=5)[0] == pytest.approx(-math.log(-math.log(uniform)), abs=1e-12)


def test_the_extreme_bits_give_finite_noise_with_a_long_tail():
    lowest, highest = gumbel_of_bits(torch.tensor([0, -1]))
    assert (lowest, highest) == pytest.approx((-math.log(53 * math.log(2)), 53 * math.log(2)))


@pytest.mark.parametrize("other", [{"stream": "m"}, {"seed": 1}, {"question": "r"}, {"step": 1}])
def test_each_argument_gives_fresh_gumbel_noise(other):
    keys = token_keys([Piece("text", b"%d" % index) for index in range(20_000)], end=None)
    first, second = noise(keys=keys), noise(keys=keys, **other)
    assert stats.kstest(second, "gumbel_r").pvalue > 0.001
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.025
