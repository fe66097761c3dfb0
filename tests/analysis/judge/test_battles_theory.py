"""The paper's theory of win rates, through the real sampler: each model picks a right or a wrong token."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import torch

import coupled
from coupled.analysis.judge.battles import battles_of, pair_rates
from coupled.analysis.judge.modes import tie_rise, win_rate_changes
from coupled.records.sampling import COUPLED_STREAM
from coupled.sampling.noise import response_key, step_keys
from coupled.sampling.picks import FREE, Picks
from coupled.sampling.sampler import Sampler

pytestmark = pytest.mark.filterwarnings("ignore::coupled.records.errors.Note")
SEEDS = 10


def is_right(chances, stream):
    """[questions * seeds], for a model that gives the right token these chances [questions]."""
    question, seed = np.indices((len(chances), SEEDS)).reshape(2, -1)
    keys = np.array([response_key(stream, s, str(q)) for q, s in zip(question, seed, strict=True)])
    zeros = np.zeros_like(question)
    picks = Picks(question, step_keys(keys, 0), zeros + 1.0, zeros + 1.0, zeros, zeros + FREE)
    logits = torch.tensor(np.column_stack([1 - chances, chances])).log()
    return Sampler(np.array([2024, -77]), [])(logits, picks).token


def battles(models):
    tables = []
    for mode in ("coupled", "independent"):
        right = {
            name: is_right(p, COUPLED_STREAM if mode == "coupled" else name) for name, p in models.items()
        }
        for a, b in combinations(models, 2):
            winner = np.array(["tie", "model_a", "model_b"])[right[a] - right[b]]
            columns = {"model_a": a, "model_b": b, "mode": mode, "winner": winner}
            tables.append(pd.DataFrame(columns | {"question_id": np.arange(len(winner)) // SEEDS}))
    return battles_of(pd.concat(tables))


@pytest.mark.parametrize(("p", "q"), [(0.7, 0.5), (0.3, 0.9), (0.5, 0.5)])
def test_win_rates_of_two_models(p, q):
    found = battles({"one": np.full(1000, p), "other": np.full(1000, q)})
    wins = pair_rates(found).query("a == 'one'").set_index("mode")["win"]
    for mode, truth in {"coupled": max(p - q, 0), "independent": p * (1 - q)}.items():
        assert abs(wins[mode] - truth) <= 4 * np.sqrt(truth * (1 - truth) / (1000 * SEEDS))
    assert (win_rate_changes(found)["p_adjusted"] < 0.001).all()
    assert tie_rise(found)["diff"][0] == pytest.approx(2 * min(p, q) * (1 - max(p, q)), abs=0.025)


def test_three_models_rank_differently_in_the_two_modes():
    """The specialist is sure on half of the questions and lost on the rest."""
    chances = {"specialist": [0.999, 0.001], "steady": [0.5, 0.7], "steadier": [0.5, 0.68]}
    ranking = coupled.rank(battles({name: np.tile(p, 3000) for name, p in chances.items()}))
    ranks = ranking.query("model == 'specialist'").set_index("mode")[["rank_low", "rank_high"]]
    assert ranks.to_numpy().tolist() == [[1, 1], [3, 3]]
