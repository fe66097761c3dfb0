"""The fused CPU kernel. It picks the tokens that `plain.pick` does, and takes few logarithms.

A token of scaled logit z beats the best score so far only if its uniform u has 1 - u < exp(z - best).
That test needs no logarithm and vectorises. The handful of tokens that pass are scored in float64.
"""

from typing import Any

import numba
import numpy as np
import torch

from coupled.sampling.jit import exp_below_zero, follow_torch_threads, inline, serial, strict, threaded
from coupled.sampling.noise import FIRST, SECOND
from coupled.sampling.picks import FREE, Picks

_BLOCK = 256
_BUCKETS = 2048
_DEPTH = 40.0  # the buckets span scaled logits down to this far below the top one


def pick(logits: torch.Tensor, token_keys: torch.Tensor, picks: Picks) -> torch.Tensor:
    out = np.empty((len(picks.source), 3))
    rows = logits.contiguous().numpy()
    keys = token_keys.numpy().view(np.uint64)
    _pick_all(rows, logits.amax(1).numpy(), keys, *picks, follow_torch_threads(), out)
    return torch.from_numpy(out)


@threaded
def _pick_all(
    logits: np.ndarray,
    peaks: np.ndarray,
    token_keys: np.ndarray,
    source: np.ndarray,
    key: np.ndarray,
    temperature: np.ndarray,
    top_p: np.ndarray,
    top_k: np.ndarray,
    forced: np.ndarray,
    threads: int,
    out: np.ndarray,
) -> None:
    for thread in numba.prange(threads):
        for i in range(thread, len(source), threads):
            settings = (temperature[i], top_p[i], top_k[i], forced[i])
            _pick_one(logits[source[i]], peaks[source[i]], token_keys, np.uint64(key[i]), settings, out[i])


@strict
def _pick_one(
    logits: np.ndarray, peak: Any, token_keys: np.ndarray, key: np.uint64, settings: tuple, out: np.ndarray
) -> None:
    temperature, top_p, top_k, forced = settings
    if not np.isfinite(peak):
        out[0], out[1], out[2] = 0, np.nan, 0
        return
    top = _find(logits, peak)
    if temperature == 0:
        token = top if forced == FREE else forced
        out[0], out[1], out[2] = token, 0.0 if token == top else -np.inf, top
        return
    weights = np.empty(len(logits), np.float32)
    total = _weigh(logits, peak, np.float32(min(1 / temperature, 1e30)), weights)
    cut = -np.inf
    if top_p < 1 or 0 < top_k < len(logits):
        cut, total = _cutoff(logits, peak, weights, total, temperature, top_p, top_k)
    token = _race(logits, top, weights, cut, temperature, token_keys, key) if forced == FREE else forced
    logprob = (np.float64(logits[token]) - peak) / temperature - np.log(total)
    out[0], out[1], out[2] = token, logprob if logits[token] >= cut else -np.inf, top


@serial
def _find(logits: np.ndarray, peak: float) -> int:
    for start in range(0, len(logits), _BLOCK):
        block = logits[start : start + _BLOCK]
        found = False
        for v in range(len(block)):
            found |= block[v] == peak
        if found:
            return start + int(np.argmax(block))
    return 0


@serial
def _weigh(logits: np.ndarray, peak: np.float32, coldness: np.float32, weights: np.ndarray) -> float:
    """Fill in each token's probability relative to the top one, and return their sum."""
    total = 0.0
    for start in range(0, len(logits), _BLOCK):
        block, out = logits[start : start + _BLOCK], weights[start : start + _BLOCK]
        part = np.float32(0)
        for v in range(len(block)):
            out[v] = exp_below_zero((block[v] - peak) * coldness)
            part += out[v]
        total += float(part)
    return total


@inline
def _mix(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(FIRST)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(SECOND)
    return bits ^ (bits >> np.uint64(31))


@inline
def _gumbel(bits: np.uint64) -> float:
    return -np.log(-np.log((np.float64(bits >> np.uint64(12)) + 0.5) * 2.0**-52))


@inline
def _may_win(bits: np.uint64, weight: np.float32, bar: np.float32) -> np.bool:
    return np.float32(np.int32(~bits >> np.uint64(33))) <= weight * bar  # 1 - u, in units of 2^-31


@strict
def _race(
    logits: np.ndarray,
    top: int,
    weights: np.ndarray,
    cut: float,
    temperature: float,
    token_keys: np.ndarray,
    key: np.uint64,
) -> int:
    winner, best = top, _gumbel(_mix(key ^ token_keys[top]))
    for start in range(0, len(logits), _BLOCK):
        bar = np.float32(np.exp(-best) * 2.0**31 * 1.001)  # the margin covers float32 rounding
        keys, block = token_keys[start : start + _BLOCK], weights[start : start + _BLOCK]
        found = False
        for v in range(len(block)):
            found |= _may_win(_mix(key ^ keys[v]), block[v], bar)  # type: ignore[assignment]
        for v in range(start, start + len(block) if found else start):
            bits = _mix(key ^ token_keys[v])
            if logits[v] >= cut and _may_win(bits, weights[v], bar):
                score = (np.float64(logits[v]) - logits[top]) / temperature + _gumbel(bits)
                if score > best:
                    winner, best = v, score
    return winner


@strict
def _cutoff(
    logits: np.ndarray,
    peak: float,
    weights: np.ndarray,
    total: float,
    temperature: float,
    top_p: float,
    top_k: int,
) -> tuple[float, float]:
    """The lowest logit that is kept, and the weight kept. Only one bucket of a histogram is sorted."""
    buckets = np.empty(len(logits), np.int32)
    scale, last = np.float32(min(_BUCKETS / _DEPTH / temperature, 1e30)), np.float32(_BUCKETS - 1)
    for v in range(len(logits)):
        depth = (peak - logits[v]) * scale
        buckets[v] = np.int32(depth if depth < last else last)
    cut = -np.inf
    if 0 < top_k < len(logits):
        cut, total = _descend(logits, weights, buckets, np.ones(len(logits), np.float32), float(top_k))
    if top_p < 1:
        nucleus_cut, nucleus = _descend(logits, weights, buckets, weights, top_p * total)
        if nucleus_cut > cut:
            cut, total = nucleus_cut, nucleus
    return cut, total


@strict
def _descend(
    logits: np.ndarray, weights: np.ndarray, buckets: np.ndarray, sizes: np.ndarray, goal: float
) -> tuple[float, float]:
    """Take tokens from the top until their sizes reach the goal. Return the last logit and the weight."""
    histogram = np.zeros(_BUCKETS)
    for v in range(len(logits)):
        histogram[np.uint32(buckets[v])] += sizes[v]
    edge, reached = 0, 0.0
    while edge < _BUCKETS - 1 and reached + histogram[edge] < goal:
        reached += histogram[edge]
        edge += 1
    members = _members(buckets, edge)
    cut = -np.inf
    for v in members[np.argsort(-logits[members], kind="mergesort")]:
        reached += sizes[v]
        cut = logits[v]
        if reached >= goal:
            break
    return cut, _weight_from(logits, weights, np.float32(cut))


@serial
def _members(buckets: np.ndarray, edge: int) -> np.ndarray:
    members, count = np.empty(len(buckets), np.int32), 0
    for start in range(0, len(buckets), 64):
        block = buckets[start : start + 64]
        found = False
        for v in range(len(block)):
            found |= block[v] == np.int32(edge)
        for v in range(len(block) if found else 0):
            members[count] = start + v
            count += block[v] == edge
    return members[:count]


@serial
def _weight_from(logits: np.ndarray, weights: np.ndarray, cut: np.float32) -> float:
    total = 0.0
    for v in range(len(logits)):
        total += np.float64(weights[v]) * (logits[v] >= cut)
    return total
