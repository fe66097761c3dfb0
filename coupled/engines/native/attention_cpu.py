"""Decode attention for a CPU, which reads the KV cache in place."""

from collections.abc import Callable
from functools import cache

import numba
import numpy as np
import torch

from coupled.sampling.jit import exp_below_zero, follow_torch_threads, threaded


def decode(
    queries: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    table: torch.Tensor,
    lengths: torch.Tensor,
    scale: float,
    window: int,
) -> torch.Tensor:
    out = torch.empty_like(queries)
    arrays = (tensor.numpy() for tensor in (queries, keys, values, table, lengths, out))
    _kernel(queries.shape[2])(*arrays, np.float32(scale), window, follow_torch_threads())
    return out


@cache
def _kernel(dim: int) -> Callable[..., None]:
    """Compiled once for each head size, which lets the inner loops unroll."""

    @threaded
    def run(
        queries: np.ndarray,
        keys: np.ndarray,
        values: np.ndarray,
        table: np.ndarray,
        lengths: np.ndarray,
        out: np.ndarray,
        scale: np.float32,
        window: int,
        threads: int,
    ) -> None:
        lanes, heads, shared = queries.shape[0], queries.shape[1], keys.shape[1]
        group = heads // shared
        for thread in numba.prange(threads):
            scores = np.empty((group, table.shape[1]), np.float32)
            mixed = np.empty((group, dim), np.float32)
            for task in range(thread, lanes * shared, threads):
                lane, kv = task // shared, task % shared
                first = max(0, lengths[lane] - window) if window else 0
                count = lengths[lane] - first
                for t in range(count):
                    slot = np.uint32(table[lane, first + t])
                    for g in range(group):
                        head, dot = np.uint32(kv * group + g), np.float32(0)
                        for d in range(dim):
                            dot += queries[lane, head, d] * keys[slot, kv, d]
                        scores[g, t] = dot * scale
                for g in range(group):
                    peak, total = scores[g, 0], np.float32(0)
                    for t in range(count):
                        peak = scores[g, t] if scores[g, t] > peak else peak
                    for t in range(count):
                        # The second term is zero, but passes NaN on.
                        scores[g, t] = exp_below_zero(scores[g, t] - peak) + scores[g, t] * np.float32(0)
                        total += scores[g, t]
                    for d in range(dim):
                        mixed[g, d] = 0
                    for t in range(0, count - 3, 4):
                        s0, s1 = np.uint32(table[lane, first + t]), np.uint32(table[lane, first + t + 1])
                        s2, s3 = np.uint32(table[lane, first + t + 2]), np.uint32(table[lane, first + t + 3])
                        w0, w1, w2, w3 = scores[g, t], scores[g, t + 1], scores[g, t + 2], scores[g, t + 3]
                        for d in range(dim):
                            pair = w0 * values[s0, kv, d] + w1 * values[s1, kv, d]
                            mixed[g, d] += pair + w2 * values[s2, kv, d] + w3 * values[s3, kv, d]
                    for t in range(count - count % 4, count):
                        s0, w0 = np.uint32(table[lane, first + t]), scores[g, t]
                        for d in range(dim):
                            mixed[g, d] += w0 * values[s0, kv, d]
                    for d in range(dim):
                        out[lane, kv * group + g, d] = mixed[g, d] / total

    return run
