"""Two tiny language models whose responses can all be listed, to test cross-scoring against the truth.

A model is a table of next-token probabilities for every question and every prefix. Token 0 ends a response,
and one that has not ended by `LENGTH` tokens is cut off.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import softmax, stdtrit

from coupled.analysis.compare.differences import compare
from coupled.analysis.compare.sample_size import plan
from coupled.records.errors import collect_notes

TOKENS, LENGTH, QUESTIONS = 3, 4, 1000
PREFIXES = (TOKENS**LENGTH - 1) // (TOKENS - 1)  # prefix p followed by token t is prefix p * TOKENS + t + 1


@dataclass(frozen=True)
class World:
    chances: np.ndarray  # [models, questions, prefixes, tokens], after top-p
    needed: np.ndarray  # [questions]: a response is right if it holds token 1 this often

    def follow(self, model: int, question: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """The log-probability of `tokens` [..., LENGTH], which are -1 after the end."""
        prefix, total = np.zeros(question.shape, int), np.zeros(question.shape)
        for token in np.moveaxis(tokens, -1, 0):
            with np.errstate(divide="ignore"):
                total += np.where(token >= 0, np.log(self.chances[model, question, prefix, token]), 0)
            prefix = np.where(token >= 0, prefix * TOKENS + token + 1, 0)
        return total

    def sample(self, model: int, question: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Gumbel-max responses [..., LENGTH] from `noise` [LENGTH, ..., TOKENS]."""
        prefix, going, tokens = np.zeros(question.shape, int), np.ones(question.shape, bool), []
        for gumbel in noise:
            with np.errstate(divide="ignore"):
                token = np.argmax(np.log(self.chances[model, question, prefix]) + gumbel, axis=-1)
            tokens.append(np.where(going, token, -1))
            prefix, going = prefix * TOKENS + token + 1, going & (token != 0)
        return np.stack(tokens, axis=-1)

    def score(self, question: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        return 1.0 * ((tokens == 1).sum(axis=-1) >= self.needed[question])

    def exact(self) -> np.ndarray:
        """Each question's true difference [questions], by listing every response."""
        responses = {r[: r.index(0) + 1] if 0 in r else r for r in product(range(TOKENS), repeat=LENGTH)}
        question, total = np.arange(QUESTIONS), np.zeros(QUESTIONS)
        for response in sorted(responses):
            tokens = np.tile([*response, *[-1] * (LENGTH - len(response))], (QUESTIONS, 1))
            a, b = (np.exp(self.follow(model, question, tokens)) for model in (0, 1))
            total += (a - b) * self.score(question, tokens)
        return total

    def rows(self, question: np.ndarray, seeds: int, rng: np.random.Generator) -> pd.DataFrame:
        """A coupled, cross-scored study, as a dataset, for each row of `question` [studies, questions]."""
        study, place, seed = np.indices((*question.shape, seeds)).reshape(3, -1)
        asked = question[study, place]
        noise = rng.gumbel(size=(LENGTH, len(asked), TOKENS))
        frames = []
        for own, (model, other) in enumerate(["ab", "ba"]):
            tokens = self.sample(own, asked, noise)
            logprob = self.follow(own, asked, tokens)
            forced = np.where(rng.random(len(asked)) < 0.2, logprob + rng.normal(0, 1e-5, len(asked)), np.nan)
            columns = {"dataset": study, "model": model, "question_id": place, "place": place, "seed": seed}
            columns |= {"score": self.score(asked, tokens), "tokens": (tokens >= 0).sum(axis=-1)}
            columns |= {"logprob": logprob, f"logprob_under.{model}": forced}
            columns[f"logprob_under.{other}"] = self.follow(1 - own, asked, tokens)
            frames.append(pd.DataFrame(columns))
        return pd.concat(frames, ignore_index=True)


def make_world(distance: float = 0.3, top_p: float = 1.0, harm: float = 0.1) -> World:
    """Model a is model b with noise of size `distance` on its logits, and `harm` off that of token 1."""
    rng = np.random.default_rng(0)
    b = (
        rng.normal(0, 1, (QUESTIONS, PREFIXES, TOKENS))
        + rng.normal(0, 0.7, (QUESTIONS, 1, TOKENS))
        - [1, 0, 0]
    )
    chances = softmax([b + rng.normal(0, distance, b.shape) - [0, harm, 0], b], axis=-1)
    likelier = np.sum(chances[..., None, :] * (chances[..., None, :] > chances[..., None]), axis=-1)
    chances = np.where(likelier < top_p, chances, 0)
    return World(chances / chances.sum(axis=-1, keepdims=True), rng.integers(1, 3, QUESTIONS))


def cross_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """The estimates that were not withheld, indexed by study."""
    with collect_notes():
        table = compare(rows, baseline="b").query("estimator == 'cross'")
    return table.set_index(table["dataset"].astype(int))


def cross_coverage(world: World, questions: int, seeds: int, studies: int) -> dict[str, float]:
    """How often the interval holds the population's difference, and how often diff +- 1.96 se_sampling
    (or Student's quantile at `df_sampling`) holds that of the study's own questions; and how often a guard
    fires, though nothing is wrong."""
    rng, exact = np.random.default_rng(1), world.exact()
    question = rng.integers(QUESTIONS, size=(studies, questions))
    table = cross_rows(world.rows(question, seeds, rng))
    error = table["diff"] - exact[question].mean(axis=1)[table.index]
    return {
        "se": float(((table["ci_low"] <= exact.mean()) & (exact.mean() <= table["ci_high"])).mean()),
        "se_sampling": float((error.abs() <= 1.96 * table["se_sampling"]).mean()),
        "student": float((error.abs() <= stdtrit(table["df_sampling"], 0.975) * table["se_sampling"]).mean()),
        "withheld": 1 - len(table) / studies,
    }


def guard_rate(world: World, fault: str, studies: int) -> float:
    """How often an estimate is withheld when model a's teacher forcing has a planted error.

    With the fault "everywhere", it is 0.2 too low on every response. With "by score", it is 0.1 too
    high on right responses and as much too low on wrong ones, which leaves the weights near balance.
    """
    rng = np.random.default_rng(1)
    rows = world.rows(rng.integers(QUESTIONS, size=(studies, 100)), 5, rng)
    rows["logprob_under.a"] += {"everywhere": -0.2, "by score": 0.2 * (rows["score"] - 0.5)}[fault]
    return 1 - len(cross_rows(rows)) / studies


def cross_power(world: World, seeds: int, pilots: int, studies: int) -> float:
    """Plan the cross estimator from pilots of 500 questions and 5 seeds, then run each plan."""
    rng, diff, reached = np.random.default_rng(1), abs(world.exact().mean()), []
    for _ in range(pilots):
        table = plan(world.rows(rng.integers(QUESTIONS, size=(1, 500)), 5, rng), diff=diff)
        questions = table.set_index(["estimator", "seeds"])["questions"]["cross", seeds]
        found = cross_rows(world.rows(rng.integers(QUESTIONS, size=(studies, questions)), seeds, rng))
        reached.append(np.count_nonzero(found["p"] < 0.05) / studies)
    return float(np.mean(reached))
