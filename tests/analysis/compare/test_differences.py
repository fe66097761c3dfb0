import numpy as np
import pandas as pd
import pytest

import coupled
from benchmarks.simulated.scores import Models, as_rows
from coupled.records.errors import UserError, collect_notes
from coupled.stats.multiple import holm


def study(models=2, questions=30, seeds=4):
    world = Models(tuple(np.linspace(0.6, 0, models)))
    rng = np.random.default_rng(0)
    return as_rows(world.draw(rng.random((100, models)), questions, seeds, rng))


def compare(rows, **options):
    with collect_notes() as notes:
        return coupled.compare(rows, **options), " ".join(notes)


def by_the_definitions(rows, a, b):
    wide = rows.pivot(index=["question_id", "seed"], columns="model", values="score")[[a, b]].dropna()
    questions = wide.assign(d=wide[a] - wide[b]).groupby("question_id")
    means, variance, n = questions["d"].mean(), questions.var(), questions.ngroups
    borrowed = variance["d"].fillna(variance["d"].mean())
    return {
        "questions": n,
        "diff": means.mean(),
        "se": means.std() / np.sqrt(n),
        "se_sampling": np.sqrt((borrowed / questions.size()).sum()) / n,
        "saved": 1 - variance["d"].mean() / (variance[a].mean() + variance[b].mean()),
    }


@pytest.mark.parametrize("kept", [1, 0.8, 0.5])
def test_figures_follow_their_definitions_whatever_is_missing(kept):
    rows = study(models=3).sample(frac=kept, random_state=1)
    table, notes = compare(rows)
    assert len(table) == 3
    for row in table.to_dict("records"):
        expected = by_the_definitions(rows, row["a"], row["b"])
        assert {name: row[name] for name in expected} == pytest.approx(expected)
    assert ("leaves out" in notes) == (kept < 1)


@pytest.mark.parametrize("dataset", ["gsm8k", "humaneval"])
def test_reproduces_the_pairs_of_the_papers_results(real_data, dataset):
    expected = pd.read_csv(real_data("paper/expected-pairs.csv")).query("dataset == @dataset")
    table, _ = compare(coupled.load(real_data(f"paper/{dataset}-llama.csv")))
    both = expected.merge(table, on=["mode", "a", "b"], suffixes=("", "_found"))
    assert len(both) == len(table) == 30
    for name in ("questions", "diff", "se", "se_sampling", "saved"):
        np.testing.assert_allclose(both[f"{name}_found"], both[name], rtol=0, atol=1e-5)


def test_the_baseline_is_b_and_holm_counts_only_its_pairs():
    table, _ = compare(study(models=4), baseline="b")
    assert list(zip(table["a"], table["b"], strict=True)) == [("a", "b"), ("c", "b"), ("d", "b")]
    np.testing.assert_allclose(table["diff"], table["score_a"] - table["score_b"])
    np.testing.assert_allclose(table["p_adjusted"], holm(table["p"]))


@pytest.mark.parametrize("column", ["dataset", "mode", "format", "sampling"])
def test_settings_are_never_pooled_nor_adjusted_together(column):
    rows = study()
    table, _ = compare(
        pd.concat([rows.assign(**{column: "x"}), rows.assign(**{column: "y"}, score=1 - rows["score"])])
    )
    assert table[column].tolist() == ["x", "y"]
    assert table["diff"][0] == pytest.approx(-table["diff"][1]) and table["diff"][0] != 0
    assert table["p_adjusted"].equals(table["p"])


def test_each_subject_is_compared_alone_and_all_are_adjusted_together():
    rows = study().assign(subject=lambda rows: rows["question_id"] % 3)
    table, _ = compare(rows, by="subject")
    for row in table.to_dict("records"):
        expected = by_the_definitions(rows[rows["subject"] == int(row["subject"])], "a", "b")
        assert {name: row[name] for name in expected} == pytest.approx(expected)
    assert len(table) == 3
    np.testing.assert_allclose(table["p_adjusted"], holm(table["p"]))


def test_copies_of_a_question_in_one_group_add_nothing_when_clustered():
    rows = study().assign(group=lambda rows: rows["question_id"])
    doubled = pd.concat([rows, rows.assign(question_id=rows["question_id"] + 100)])
    (single, _), (naive, hint), (clustered, _) = (
        compare(rows),
        compare(doubled),
        compare(doubled, cluster=True),
    )
    figures = ["diff", "se", "ci_low", "ci_high", "p", "saved", "saved_low"]
    pd.testing.assert_frame_equal(clustered[figures], single[figures])
    assert (clustered["questions"][0], clustered["clusters"][0]) == (60, 30)
    assert naive["se"][0] < 0.75 * single["se"][0] and "--cluster" in hint


def test_questions_with_no_group_stay_apart():
    table, notes = compare(study(), cluster=True)
    assert table["clusters"][0] == 30 and "changes nothing" in notes


def test_one_seed_has_no_sampling_error():
    table, _ = compare(study(seeds=1))
    assert table[["se_sampling", "saved", "saved_low"]].isna().all(axis=None) and table["se"][0] > 0


@pytest.mark.parametrize("unseeded", [["a", "b"], ["a"]])
def test_without_seeds_the_means_of_all_samples_are_paired(unseeded):
    rows = study().query("model == 'a' or seed < 2")
    means = rows.pivot_table(index="question_id", columns="model", values="score")
    table, _ = compare(rows.assign(seed=rows["seed"].mask(rows["model"].isin(unseeded))))
    assert table["diff"][0] == pytest.approx((means["a"] - means["b"]).mean())
    assert table["se"][0] == pytest.approx((means["a"] - means["b"]).sem())
    assert table[["se_sampling", "saved"]].isna().all(axis=None)


@pytest.mark.parametrize("relabel", [lambda seed: seed * 10**17, lambda seed: -seed, lambda seed: seed + 0.0])
def test_seeds_are_only_labels(relabel):
    rows = study()
    pd.testing.assert_frame_equal(compare(rows.assign(seed=relabel(rows["seed"])))[0], compare(rows)[0])


def test_identical_models_save_everything_and_keep_an_interval():
    rows = study().query("model == 'a'")
    row = compare(pd.concat([rows, rows.assign(model="copy")]))[0].iloc[0]
    assert (row["diff"], row["se"], row["saved"], row["p"]) == (0, 0, 1, 1)
    assert row["ci_low"] < -0.05 < 0.05 < row["ci_high"]


def test_models_that_never_vary_have_nothing_to_save():
    table, _ = compare(study().assign(score=1))
    assert np.isnan(table["saved"][0]) and table["se_sampling"][0] == 0


@pytest.mark.parametrize(
    ("kept", "pairs", "said"),
    [
        ("model == 'a'", 0, "only a has scores"),
        ("(model == 'a') == (seed < 2)", 0, "same seeds"),
        ("(model == 'a') == (question_id < 9)", 0, "same questions"),
        ("question_id == 3", 1, "has no interval"),
        ("model == 'a' or seed < 3", 1, "leaves out 30 samples of a"),
    ],
)
def test_what_cannot_be_compared_is_said(kept, pairs, said):
    table, notes = compare(study().query(kept))
    assert len(table) == pairs and said in notes and "p_adjusted" in table


def test_ungraded_samples_are_left_out_and_not_counted_wrong():
    rows = study()
    gone = (rows["model"] == "b") & (rows["question_id"] < 5)
    table, notes = compare(rows.assign(score=rows["score"].mask(gone)))
    assert table["diff"][0] == pytest.approx(by_the_definitions(rows[~gone], "a", "b")["diff"])
    assert "no score are left out: 20" in notes


def test_different_number_types_are_pointed_out():
    rows = study()
    assert compare(rows.assign(dtype="float32"))[1] == ""
    _, notes = compare(rows.assign(dtype=np.where(rows["model"] == "a", "bfloat16", "float32")))
    assert "a ran in bfloat16 and b in float32" in notes


def test_scores_in_percent_give_the_same_answer_in_percent():
    rows = study()
    (shares, _), (percent, _) = compare(rows), compare(rows.assign(score=100 * rows["score"]))
    scaled = ["diff", "se", "se_sampling", "ci_low", "ci_high"]
    pd.testing.assert_frame_equal(percent[scaled], 100 * shares[scaled])
    assert percent["p"][0] == pytest.approx(shares["p"][0])


def test_flips_are_counted_each_way():
    rows = as_rows(np.array([[[1, 0]], [[1, 0]], [[0, 1]], [[1, 1]], [[0, 0]]], float))
    assert compare(rows)[0][["flips_up", "flips_down"]].iloc[0].tolist() == [0.4, 0.2]


@pytest.mark.parametrize(
    ("change", "options", "said"),
    [
        ({}, {"baseline": "aa"}, "Did you mean 'a'"),
        ({}, {"by": "topic"}, "no column 'topic'"),
        ({}, {"by": "model"}, "cannot be split"),
        ({"score": np.nan}, {}, "analyze.py judge"),
        ({"seed": 0}, {}, "several rows"),
    ],
)
def test_bad_input_names_its_cure(change, options, said):
    with pytest.raises(UserError, match=said):
        compare(study().assign(**change), **options)
