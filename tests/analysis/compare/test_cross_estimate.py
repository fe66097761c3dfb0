import numpy as np
import pandas as pd
import pytest

from benchmarks.simulated import sequences
from coupled.analysis.compare.differences import compare
from coupled.records.errors import collect_notes

WORLD = sequences.make_world()


def study(world=WORLD, questions=100, seeds=5):
    return world.rows(np.arange(questions)[None], seeds, np.random.default_rng(0))


def estimates(rows):
    with collect_notes() as notes:
        return compare(rows, baseline="b").set_index("estimator"), " ".join(notes)


def test_equals_the_formula_worked_through_sample_by_sample():
    rows = study(questions=12, seeds=3)
    rows["place"] = rows["place"] * 5 % 12
    samples = rows.set_index(["model", "place", "seed"]).sort_index()
    question_means, values = [], []
    for place in range(12):
        earlier = [(0.5 + sum(question_means)) / (1 + len(question_means))]
        for seed in range(3):
            a, b, c = samples.loc["a", place, seed], samples.loc["b", place, seed], np.mean(earlier)
            l_a, l_b = a["logprob"] - a["logprob_under.b"], b["logprob_under.a"] - b["logprob"]
            values.append((a["score"] - c) * np.tanh(l_a / 2) + (b["score"] - c) * np.tanh(l_b / 2))
            earlier.append((a["score"] + b["score"]) / 2)
        question_means.append(np.mean(earlier[1:]))
    found = estimates(rows.sample(frac=1, random_state=0))[0].loc["cross"]
    values = np.reshape(values, (12, 3))
    assert found["diff"] == pytest.approx(values.mean())
    assert found["se"] == pytest.approx(values.mean(axis=1).std(ddof=1) / np.sqrt(12))
    assert found["se_sampling"] == pytest.approx(np.sqrt(values.var(axis=1, ddof=1).sum() / 3) / 12)


@pytest.mark.parametrize("top_p", [1.0, 0.8])
def test_matches_the_exact_difference_with_less_noise_than_pairing(top_p):
    world = sequences.make_world(top_p=top_p)
    table, notes = estimates(study(world, sequences.QUESTIONS, 20))
    cross, exact = table.loc["cross"], world.exact().mean()
    assert abs(cross["diff"] - exact) < 3 * cross["se_sampling"] < abs(exact) / 4
    assert cross["saved"] > table.loc["paired", "saved"] and not notes


@pytest.mark.parametrize("seeds", [2, 10])
def test_intervals_cover_and_clean_studies_pass_the_guards(seeds):
    found = sequences.cross_coverage(WORLD, 50, seeds, studies=300)
    assert 0.92 <= found["se"] <= 0.98 and 0.92 <= found["se_sampling"] <= 0.98
    assert found["withheld"] < 0.01


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda rows: {"logprob_under.a": rows["logprob_under.a"] - 0.2}, "weights should average zero"),
        (
            lambda rows: {"logprob_under.a": rows["logprob_under.a"] + 0.1 * (rows["score"] - 0.5)},
            "quarter of se",
        ),
        (lambda rows: {"logprob_under.b": rows["logprob_under.b"].mask(rows.index == 3)}, "1 of their 500"),
        (lambda rows: {"tokenizer": rows["model"]}, "different tokenizers"),
        (lambda rows: {"seed": np.nan}, "no seeds"),
    ],
)
def test_an_estimate_that_cannot_be_trusted_is_withheld_with_the_reason(spoil, said):
    rows = study()
    table, notes = estimates(rows.assign(**spoil(rows)))
    assert table.index.tolist() == ["paired"] and said in notes


def test_copies_that_differ_only_by_rounding_are_neither_withheld_nor_different():
    table, notes = estimates(study(sequences.make_world(distance=1e-7, harm=1e-7)))
    assert table.loc["cross", "p"] > 0.99 and not notes


def test_pairs_that_were_not_cross_scored_stay_paired_without_a_word():
    rows = study()
    third = rows.query("model == 'a'").assign(model="c").filter(regex="^(?!logprob_under)")
    with collect_notes() as notes:
        table = compare(pd.concat([rows, third]))
    assert table["estimator"].tolist() == ["paired", "cross", "paired", "paired"] and not notes


def test_closeness_is_weighted_by_tokens():
    rows = study(questions=3, seeds=1)
    of_b = rows["model"] == "b"
    rows.loc[of_b, ["tokens", "agree_under.a", "parted_from.a"]] = [[1, 1, np.nan], [3, 1 / 3, 2], [4, 1, 0]]
    found = estimates(rows)[0].loc["cross"]
    assert found[["top_token_agreement", "identical", "first_divergence"]].tolist() == [0.75, 1 / 3, 1]
