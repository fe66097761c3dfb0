"""One loaded variant: generates responses, scores given ones, and weighs labels."""

import gc
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch

from coupled.engines.chat import Chat
from coupled.engines.endings import Endings
from coupled.engines.hardware import out_of_memory
from coupled.engines.labels import Spellings
from coupled.engines.native.forcing import Given, force
from coupled.engines.native.runner_choice import choose_runner
from coupled.engines.native.weights import does_not_fit, load_model
from coupled.engines.native.work import ForcedSequence, Limits, Runner, Work
from coupled.records.errors import UserError, note
from coupled.records.generation import (
    EngineOptions,
    LabelRequest,
    Prompt,
    Request,
    Response,
    ScoreRequest,
    TokenScores,
    Variant,
)
from coupled.sampling.picks import Picks
from coupled.sampling.sampler import Sampler

T = TypeVar("T")

CPU_LIMITS = Limits(rows=256, tokens=512, memory=0.4)  # larger batches gain little there
GPU_LIMITS = Limits(rows=1024, tokens=4096, memory=0.7)


class NativeEngine:
    """The weights load with the first work, once its prompts are known to fit. Results come as they end."""

    def __init__(self, variant: Variant, options: EngineOptions) -> None:
        self.variant, self.options = variant, options

    @cached_property
    def chat(self) -> Chat:
        return Chat.load(self.variant)

    @cached_property
    def model(self) -> Any:
        return load_model(self.variant, self.options)

    @cached_property
    def runner(self) -> Runner:
        return choose_runner(self.model, self.options)

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(self.chat.keys, [index for index, piece in enumerate(self.chat.pieces) if not piece])

    @cached_property
    def limits(self) -> Limits:
        limits = CPU_LIMITS if self.model.device.type == "cpu" else GPU_LIMITS
        return limits._replace(rows=self.options.max_rows or limits.rows)

    def load(self) -> None:
        _ = self.chat, self.runner

    def generate(self, requests: Iterable[Request]) -> Iterator[tuple[int, int, Response]]:
        requests = list(requests)
        lengths = [max((draw.sampling.max_new_tokens for draw in r.draws), default=0) for r in requests]
        encoded = self._encode(requests, lengths)
        endings = self._endings(requests)
        pending = [dict(enumerate(request.draws)) for request in requests]
        order = _prefix_order([tokens for tokens, _ in encoded])

        def attempt() -> Iterator[tuple[int, int, Response]]:
            works = [
                Work(i, requests[i].question_id, encoded[i].tokens, self._stops(requests[i].prompt), draws)
                for i in order
                if (draws := list(pending[i].items()))
            ]
            if not works:
                return
            for made in self.runner.generate(works, self.sampler, endings, self.limits):
                index, text = made.work.index, self.chat.decode(made.tokens, made.work.stops)
                del pending[index][made.draw]
                how = "stop" if made.stopped else "length", self.chat.templated, encoded[index].thinking_open
                yield index, made.draw, Response(text, made.tokens, made.logprobs, made.tops, *how)

        return self._shrinking(attempt)

    def score(self, requests: Iterable[ScoreRequest]) -> Iterator[tuple[int, int, TokenScores]]:
        """A continuation that this model would have ended elsewhere has no probability, as a whole
        response, so its last token gets minus infinity.
        """
        requests = list(requests)
        lengths = [max((len(given.token_ids) for given in r.continuations), default=0) for r in requests]
        encoded = self._encode(requests, lengths)
        endings = self._endings(requests)
        pending = {
            (index, place): Given(index, place, encoded[index].tokens, continuation)
            for index in _prefix_order([tokens for tokens, _ in encoded])
            for place, continuation in sorted(
                enumerate(requests[index].continuations), key=lambda pair: pair[1].token_ids
            )
        }
        for given in pending.values():
            ids = given.continuation.token_ids
            if not ids or not 0 <= min(ids) <= max(ids) < len(self.chat.pieces):
                raise UserError(f"{self.variant.name} cannot score a response made with another tokenizer.")

        def attempt() -> Iterator[tuple[int, int, TokenScores]]:
            if not pending:
                return
            for given, scores in force(self.runner, self.sampler, list(pending.values()), self.limits):
                del pending[given.request, given.place]
                ids, limit = given.continuation.token_ids, given.continuation.sampling.max_new_tokens
                if not endings.could_give(ids, self._stops(requests[given.request].prompt), limit):
                    scores.logprobs[-1] = -math.inf
                yield given.request, given.place, scores

        return self._shrinking(attempt)

    def label_probabilities(self, requests: Iterable[LabelRequest]) -> Iterator[tuple[int, list[float]]]:
        requests = list(requests)
        encoded = self._encode(requests, [1] * len(requests))
        spellings = Spellings(self.chat.pieces, self.variant.name)
        places = [spellings.of(request.labels, request.options) for request in requests]
        pending = dict.fromkeys(_prefix_order([ids for ids, _ in encoded]))

        def attempt() -> Iterator[tuple[int, list[float]]]:
            order = list(pending)
            sequences = [
                ForcedSequence(encoded[index].tokens, len(encoded[index].tokens) - 1) for index in order
            ]
            for spans, logits in self.runner.logits(sequences, self.limits) if order else ():
                for row, span in enumerate(spans):
                    index = order[span.sequence]
                    chances = self._chances(logits[row : row + 1], requests[index], places[index])
                    del pending[index]
                    yield index, chances

        return self._shrinking(attempt)

    def close(self) -> None:
        if self.__dict__.pop("model", None) is not None:
            self.__dict__.pop("runner", None)
            _free_memory()

    def _chances(self, logits: torch.Tensor, request: LabelRequest, places: dict[int, int]) -> list[float]:
        forced, sampling = np.fromiter(places, np.int64), request.sampling
        zeros = np.zeros_like(forced)
        settings = zeros + float(sampling.temperature), zeros + float(sampling.top_p), zeros + sampling.top_k
        chances = np.exp(self.sampler(logits, Picks(zeros, zeros, *settings, forced)).logprob)
        return np.bincount(list(places.values()), chances, len(request.labels)).clip(max=1).tolist()

    def _encode(self, requests: Sequence[Any], lengths: list[int]) -> list[Any]:
        pairs = zip(requests, lengths, strict=True)
        return self.chat.encode([(request.question_id, request.prompt, new) for request, new in pairs])

    def _stops(self, prompt: Prompt) -> tuple[str, ...]:
        return () if self.chat.templated else tuple(filter(None, prompt.stop))

    def _endings(self, requests: Sequence[Any]) -> Endings:
        stops = {stop for request in requests for stop in self._stops(request.prompt)}
        return Endings(self.chat.pieces, self.chat.end_ids, stops)

    def _shrinking(self, attempt: Callable[[], Iterator[T]]) -> Iterator[T]:
        """Run what is pending, with a smaller batch whenever memory runs out. The noise stays the same."""
        while True:
            try:
                yield from attempt()
                return
            except (RuntimeError, MemoryError) as error:
                if not out_of_memory(error):
                    raise
                if "runner" not in self.__dict__ or self.limits[:2] == self.limits.halved()[:2]:
                    raise does_not_fit(self.variant) from None
            self.limits = self.limits.halved()
            note(f"{self.variant.name} ran out of memory, and goes on with {self.limits.rows} rows at most.")
            _free_memory()


def _prefix_order(prompts: Sequence[np.ndarray]) -> list[int]:
    """An order in which prompts with a common start are neighbours."""
    return sorted(range(len(prompts)), key=lambda index: prompts[index].tobytes())


def _free_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()
