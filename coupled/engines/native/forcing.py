"""Teacher forcing: the probability of given tokens, under the distribution that sampling uses."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from coupled.engines.native.kv_cache import common_length
from coupled.engines.native.work import ForcedSequence, Limits, Runner
from coupled.records.generation import Continuation, TokenScores
from coupled.sampling.picks import Picks
from coupled.sampling.sampler import Sampler


class Given(NamedTuple):
    request: int
    place: int  # in the request
    prompt: np.ndarray
    continuation: Continuation


def force(
    runner: Runner, sampler: Sampler, items: Sequence[Given], limits: Limits
) -> Iterator[tuple[Given, TokenScores]]:
    """Score the items in order. Where one starts as the last one did, those scores are used again."""
    sequences, known = [], []
    for index, item in enumerate(items):
        ids, before = np.array(item.continuation.token_ids, np.int32), items[index - 1]
        alike = (before.request, before.continuation.sampling) == (item.request, item.continuation.sampling)
        known.append(
            common_length(np.array(before.continuation.token_ids), ids[:-1]) if index and alike else 0
        )
        sequences.append(
            ForcedSequence(np.concatenate([item.prompt, ids[:-1]]), len(item.prompt) - 1 + known[-1])
        )

    scores = TokenScores([], [])
    for spans, logits in runner.logits(sequences, limits):
        forced: list[int] = []
        settings = []
        for index, start, stop in spans:
            offset, continuation = len(items[index].prompt) - 1, items[index].continuation
            forced += continuation.token_ids[start - offset : stop - offset]
            sampling = continuation.sampling
            settings += [(sampling.temperature, sampling.top_p, sampling.top_k)] * (stop - start)
        temperature, top_p, top_k = np.array(settings, float).T.copy()
        rows = np.arange(len(forced))
        picked = sampler(logits, Picks(rows, rows, temperature, top_p, top_k.astype(int), np.array(forced)))
        row = 0
        for index, start, stop in spans:
            if start == sequences[index].first:
                scores = TokenScores(scores.logprobs[: known[index]], scores.top_ids[: known[index]])
            scores.logprobs.extend(picked.logprob[row : row + stop - start].tolist())
            scores.top_ids.extend(picked.top[row : row + stop - start].tolist())
            row += stop - start
            if stop == len(sequences[index].tokens):
                yield items[index], TokenScores(list(scores.logprobs), list(scores.top_ids))
