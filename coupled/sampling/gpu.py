"""The fused Triton kernel: one program per pick, with no sort and no host sync.

It follows `cpu.py`, but finds the top-k and top-p cut-offs by bisection on the logits' bits.
"""

import numpy as np
import torch
import triton
import triton.language as tl

from coupled.sampling import noise
from coupled.sampling.picks import FREE, Picks

BLOCK = 4096
_FIRST, _SECOND, _FREE = tl.constexpr(noise.FIRST), tl.constexpr(noise.SECOND), tl.constexpr(FREE)


def pick(logits: torch.Tensor, token_keys: torch.Tensor, picks: Picks) -> torch.Tensor:
    logits = logits.contiguous()
    packed = np.stack([field.view(np.int64) for field in picks], axis=1)
    settings = torch.from_numpy(packed).to(logits.device, non_blocking=True)
    out = torch.empty((len(packed), 3), dtype=torch.float64, device=logits.device)
    peaks, tops = logits.max(1)
    with torch.cuda.device_of(logits):
        pick_kernel[(len(packed),)](
            logits, peaks, tops, token_keys, settings, out, WIDTH=logits.shape[1], BLOCK=BLOCK, num_warps=16
        )
    return out


@triton.jit
def pick_kernel(
    logits: tl.tensor,
    peaks: tl.tensor,
    tops: tl.tensor,
    token_keys: tl.tensor,
    settings: tl.tensor,
    out: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    settings += tl.program_id(0) * 6
    source = tl.load(settings)
    key = tl.load(settings + 1).to(tl.uint64, bitcast=True)
    temperature = tl.load(settings + 2).to(tl.float64, bitcast=True)
    top_p = tl.load(settings + 3).to(tl.float64, bitcast=True)
    top_k = tl.load(settings + 4)
    forced = tl.load(settings + 5)
    row, peak, top = logits + source * WIDTH, tl.load(peaks + source), tl.load(tops + source)

    token = tl.where(forced == _FREE, top, forced)
    logprob = tl.where(token == top, 0.0, -float("inf")).to(tl.float64)
    if temperature > 0:
        coldness = tl.minimum(1 / temperature, 1e30).to(tl.float32)
        cut = tl.full((), -float("inf"), tl.float32)
        if (top_k > 0) & (top_k < WIDTH):
            # With a coldness of 0 every token weighs 1, so weight is a count.
            cut = _descend(row, peak, coldness * 0, top_k.to(tl.float64), WIDTH, BLOCK)
        total = _weight_from(row, peak, coldness, cut, WIDTH, BLOCK)
        if top_p < 1:
            cut = tl.maximum(cut, _descend(row, peak, coldness, top_p * total, WIDTH, BLOCK))
            total = _weight_from(row, peak, coldness, cut, WIDTH, BLOCK)
        if forced == _FREE:
            token = _race(row, peak, top, cut, temperature, token_keys, key, WIDTH, BLOCK)
        logit = tl.load(row + token)
        logprob = (logit.to(tl.float64) - peak.to(tl.float64)) / temperature - tl.log(total)
        logprob = tl.where(logit >= cut, logprob, -float("inf"))

    out += tl.program_id(0) * 3
    tl.store(out, token.to(tl.float64))
    tl.store(out + 1, tl.where(tl.abs(peak) < float("inf"), logprob, float("nan")))
    tl.store(out + 2, top.to(tl.float64))


@triton.jit
def _weight_from(
    row: tl.tensor,
    peak: tl.tensor,
    coldness: tl.tensor,
    cut: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> tl.tensor:
    total = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, WIDTH, BLOCK):
        ids = start + tl.arange(0, BLOCK)
        logits = tl.load(row + ids, mask=ids < WIDTH, other=-float("inf"))
        kept = (logits >= cut) & (logits > -float("inf"))
        total += tl.where(kept, tl.exp((tl.where(kept, logits, peak) - peak) * coldness), 0.0)
    return tl.sum(total.to(tl.float64))


@triton.jit
def _descend(
    row: tl.tensor,
    peak: tl.tensor,
    coldness: tl.tensor,
    goal: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> tl.tensor:
    """The highest cut whose weight reaches the goal, among the floats from -inf to +inf in order."""
    low, high = tl.full((), -0x7F800000, tl.int64), tl.full((), 0x7F800000, tl.int64)
    for _ in range(32):
        middle = (low + high) >> 1
        enough = _weight_from(row, peak, coldness, _nth_float(middle), WIDTH, BLOCK) >= goal
        low, high = tl.where(enough, middle, low), tl.where(enough, high, middle)
    return _nth_float(low)


@triton.jit
def _nth_float(place: tl.tensor) -> tl.tensor:
    size = tl.abs(place).to(tl.int32).to(tl.float32, bitcast=True)
    return tl.where(place < 0, -size, size)


@triton.jit
def _mix(bits: tl.tensor) -> tl.tensor:
    bits = (bits ^ (bits >> 30)) * tl.full((), _FIRST, tl.uint64)
    bits = (bits ^ (bits >> 27)) * tl.full((), _SECOND, tl.uint64)
    return bits ^ (bits >> 31)


@triton.jit
def _gumbel(bits: tl.tensor) -> tl.tensor:
    return -tl.log(-tl.log(((bits >> 12).to(tl.float64) + 0.5) * 2.0**-52))


@triton.jit
def _race(
    row: tl.tensor,
    peak: tl.tensor,
    top: tl.tensor,
    cut: tl.tensor,
    temperature: tl.tensor,
    token_keys: tl.tensor,
    key: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> tl.tensor:
    coldness = tl.minimum(1 / temperature, 1e30).to(tl.float32)
    winner = top
    best = _gumbel(_mix(key ^ tl.load(token_keys + top).to(tl.uint64, bitcast=True)))
    for start in range(0, WIDTH, BLOCK):
        ids = start + tl.arange(0, BLOCK)
        logits = tl.load(row + ids, mask=ids < WIDTH, other=-float("inf"))
        bits = _mix(key ^ tl.load(token_keys + ids, mask=ids < WIDTH, other=0).to(tl.uint64, bitcast=True))
        bar = tl.exp((logits - peak) * coldness - best.to(tl.float32)) * (2.0**31 * 1.001)
        may_win = (logits >= cut) & ((0x7FFFFFFF - (bits >> 33).to(tl.int32)).to(tl.float32) <= bar)
        if tl.max(may_win.to(tl.int32)) > 0:  # most blocks skip float64, which is slow on many cards
            scaled = (logits.to(tl.float64) - peak.to(tl.float64)) / temperature
            score, place = tl.max(tl.where(may_win, scaled + _gumbel(bits), -float("inf")), 0, True)
            winner = tl.where(score > best, (start + place).to(tl.int64), winner)
            best = tl.maximum(score, best)
    return winner
