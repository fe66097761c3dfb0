"""Gumbel-max sampling in plain torch, for any device. The fused kernels are tested against this."""

import torch

from coupled.sampling.noise import gumbel
from coupled.sampling.picks import FREE, Picks

_CELLS = 1 << 23  # logits handled at once, as each takes several float64 temporaries


def pick(logits: torch.Tensor, token_keys: torch.Tensor, picks: Picks) -> torch.Tensor:
    truncate = bool((picks.top_p < 1).any() or picks.top_k.any())
    size = max(1, _CELLS // logits.shape[1])
    fields = (torch.from_numpy(field).to(logits.device, non_blocking=True).split(size) for field in picks)
    results = []
    for source, key, temperature, top_p, top_k, forced in zip(*fields, strict=True):
        rows = logits[source]
        logprobs = log_probabilities(rows, temperature, (top_p, top_k) if truncate else None)
        token = torch.where(forced == FREE, (logprobs + gumbel(key, token_keys)).argmax(1), forced)
        logprob = logprobs.gather(1, token[:, None])[:, 0].masked_fill(~rows.amax(1).isfinite(), torch.nan)
        results.append(torch.stack([token.double(), logprob, rows.argmax(1).double()], dim=1))
    return torch.cat(results)


def log_probabilities(
    logits: torch.Tensor, temperature: torch.Tensor, limits: tuple[torch.Tensor, torch.Tensor] | None
) -> torch.Tensor:
    """The sampling distribution of [rows, tokens] logits. `limits` is (top_p, top_k) for each row."""
    greedy = (temperature == 0)[:, None]
    top = logits.argmax(1, keepdim=True)
    scaled = (logits.double() - logits.gather(1, top)) / torch.where(greedy, 1.0, temperature[:, None])
    removed = greedy & (torch.arange(logits.shape[1], device=logits.device) != top)
    if limits is not None:
        removed |= scaled < _cutoff(scaled, *limits)
    return scaled.masked_fill(removed, -torch.inf).log_softmax(1)


def _cutoff(scaled: torch.Tensor, top_p: torch.Tensor, top_k: torch.Tensor) -> torch.Tensor:
    """The lowest value kept by top-k and then top-p. Ties stay together, so ids' order plays no part."""
    width = scaled.shape[1]
    ordered = scaled.sort(1, descending=True).values
    kth = ordered.gather(1, (torch.where(top_k > 0, top_k.clamp(max=width), width) - 1)[:, None])
    mass = ordered.masked_fill(ordered < kth, -torch.inf).softmax(1).cumsum(1)
    last = (mass < top_p[:, None]).sum(1, keepdim=True).clamp(max=width - 1)
    return torch.where(top_p[:, None] < 1, torch.maximum(kth, ordered.gather(1, last)), kth)
