"""Cross-scoring and exact scores through the real engine, on models with five tokens."""

import numpy as np
import pandas as pd
import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from coupled.analysis.compare.differences import compare
from coupled.engines.native.engine import NativeEngine
from coupled.records.generation import (
    Continuation,
    Draw,
    EngineOptions,
    LabelRequest,
    Prompt,
    Request,
    ScoreRequest,
    Variant,
)
from coupled.records.sampling import COUPLED_STREAM, Sampling
from coupled.stats import cross
from tests.fixtures.checkpoints import random_model

VOCABULARY = {"<s>": 0, "</s>": 1, "A": 2, "B": 3, "C": 4}
END = 1
QUESTIONS = {text: Prompt((("user", text),), text) for text in ("AB", "CCA", "BAC")}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Name -> (engine, model), where a is b with its weights shaken."""
    core = Tokenizer(models.BPE(VOCABULARY, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    found = {}
    for name, shake in (("a", 0.012), ("b", 0)):
        model, folder = random_model(vocab_size=5, initializer_range=0.1), tmp_path_factory.mktemp(name)
        noise = torch.Generator().manual_seed(1)
        for weight in model.requires_grad_(False).parameters():
            weight += shake * torch.randn(weight.shape, generator=noise)
        model.save_pretrained(folder)
        PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>").save_pretrained(
            folder
        )
        found[name] = NativeEngine(Variant(name, str(folder)), EngineOptions("float32", "cpu")), model
    return found


def every_response(engine, model, question, sampling):
    """Response -> probability, from plain forward passes."""
    prompt = engine.chat.encode([(question, QUESTIONS[question], sampling.max_new_tokens)])[0].tokens.tolist()
    done, going = {}, [((), 1.0)]
    while going:
        tokens, chance = going.pop()
        if tokens[-1:] == (END,) or len(tokens) == sampling.max_new_tokens:
            done[tokens] = chance
            continue
        logits = model(torch.tensor([[*prompt, *tokens]])).logits[0, -1].double()
        chances = (logits / sampling.temperature).softmax(0).numpy()
        kept = chances * [chances[chances > own].sum() < sampling.top_p for own in chances]
        going += [((*tokens, token), chance * own / kept.sum()) for token, own in enumerate(kept) if own]
    return done


def reward(tokens):
    return float(VOCABULARY["A"] in tokens)


def log_probabilities(engine, question, responses, sampling):
    request = ScoreRequest(question, QUESTIONS[question], tuple(Continuation(sampling, r) for r in responses))
    return {responses[place]: sum(scores.logprobs) for _, place, scores in engine.score([request])}


def generate(engine, question, sampling, seeds):
    draws = tuple(Draw(sampling, COUPLED_STREAM, seed) for seed in range(seeds))
    return {seed: made for _, seed, made in engine.generate([Request(question, QUESTIONS[question], draws)])}


@pytest.mark.parametrize(
    "sampling", [Sampling(0.7, max_new_tokens=3), Sampling(1.0, top_p=0.8, max_new_tokens=3)]
)
def test_cross_scoring_matches_the_exact_difference(pair, sampling):
    exact, rows = [], []
    for question in QUESTIONS:
        truth = {name: every_response(*pair[name], question, sampling) for name in pair}
        responses = sorted(truth["a"] | truth["b"])
        assert {END} < {response[-1] for response in responses}  # some end, and some are cut off
        forced = {name: log_probabilities(pair[name][0], question, responses, sampling) for name in pair}
        p_a, p_b = (np.array([truth[name].get(response, 0) for response in responses]) for name in "ab")
        score = np.array([reward(response) for response in responses])
        ratio = np.array([forced["a"][response] - forced["b"][response] for response in responses])
        exact.append((p_a - p_b) @ score)
        assert (p_a + p_b) @ cross.terms(score, 0.37, ratio) == pytest.approx(exact[-1], abs=1e-5)

        for name in pair:
            for seed, made in generate(pair[name][0], question, sampling, 400).items():
                under = {f"logprob_under.{scorer}": forced[scorer][tuple(made.token_ids)] for scorer in pair}
                sample = {"score": reward(made.token_ids), "logprob": sum(made.logprobs)}
                rows.append({"model": name, "question_id": question, "seed": seed, **sample, **under})

    found = compare(pd.DataFrame(rows), baseline="b").set_index("estimator").loc["cross"]
    assert abs(found["diff"] - np.mean(exact)) < 3 * found["se_sampling"] < abs(np.mean(exact))


def test_sampled_one_token_scores_converge_to_the_exact_ones(pair):
    engine, sampling, labels = pair["a"][0], Sampling(0.7, max_new_tokens=1), ("A", "B", "C")
    [(_, exact)] = engine.label_probabilities([LabelRequest("AB", QUESTIONS["AB"], sampling, labels)])
    replies = np.array([made.text for made in generate(engine, "AB", sampling, 4000).values()])
    np.testing.assert_allclose([np.mean(replies == label) for label in labels], exact, atol=0.025)
    assert 0.05 < np.mean(~np.isin(replies, labels)) == pytest.approx(1 - sum(exact), abs=0.025)
