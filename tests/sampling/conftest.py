import numpy as np
import pytest

from coupled.sampling import cpu, plain
from coupled.sampling.noise import step_keys
from coupled.sampling.picks import FREE, Picks


@pytest.fixture(params=[plain.pick, cpu.pick], ids=["plain", "cpu"])
def kernel(request):
    return request.param


@pytest.fixture
def picks():
    """Picks from the first row of logits, as the successive steps of one response."""

    def make(count, temperature=1.0, top_p=1.0, top_k=0, forced=FREE, source=0, response=1):
        keys = step_keys(np.full(count, response), np.arange(count))
        floats = (np.full(count, value, float) for value in (temperature, top_p))
        return Picks(np.full(count, source), keys, *floats, np.full(count, top_k), np.full(count, forced))

    return make
