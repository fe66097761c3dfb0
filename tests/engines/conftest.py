import numpy as np
import pytest
import torch

from coupled.engines.native.engine import NativeEngine
from coupled.records.generation import Draw, EngineOptions, Prompt, Request, Variant
from coupled.records.sampling import Sampling


@pytest.fixture
def engine(tiny_llama):
    def make(path=tiny_llama, options=None, **variant):
        return NativeEngine(
            Variant("tiny", str(path), **variant), EngineOptions(device="cpu", **options or {})
        )

    return make


@pytest.fixture
def requests():
    """Prompts of unequal length, some with a common start."""

    def make(count=3, seeds=range(3), stop=(), **sampling):
        draws = tuple(Draw(Sampling(**{"max_new_tokens": 10} | sampling), "", seed) for seed in seeds)
        texts = [f"{'Shared examples. ' * (i % 2)}Question {i}:{' and more' * (i % 4)}" for i in range(count)]
        return [Request(text, Prompt((("user", text),), text, stop), draws) for text in texts]

    return make


@pytest.fixture
def responses():
    def run(engine, requests):
        made = engine.generate(requests)
        return {(requests[i].question_id, requests[i].draws[j].seed): response for i, j, response in made}

    return run


@pytest.fixture
def check_against(responses):
    """Hold an engine's responses against a reference model's uncached forward pass over each whole text."""

    def check(reference, engine, requests, tolerance=1e-3):
        made = responses(engine, requests)
        assert len(made) == sum(len(request.draws) for request in requests)
        for request in requests:
            [(prompt, _)] = engine.chat.encode([("", request.prompt, 1)])
            for draw in request.draws:
                response = made[request.question_id, draw.seed]
                ids = torch.tensor([[*prompt, *response.token_ids]])
                with torch.no_grad():
                    logits = reference(input_ids=ids, use_cache=False).logits[0, len(prompt) - 1 : -1]
                logprobs = (logits.float() / draw.sampling.temperature).log_softmax(1).numpy()
                expected = logprobs[np.arange(len(logprobs)), response.token_ids]
                assert response.logprobs == pytest.approx(expected, abs=tolerance)

    return check
