import numpy as np
import pytest

from coupled.analysis.compare.score_grid import grids
from coupled.analysis.compare.variance import greedy_table, single_seed_scores, variance_table
from tests.fixtures.choices import choice_rows


def test_the_table_matches_the_slow_definitions():
    rows = choice_rows(questions=50, seeds=5)
    for row in variance_table(next(grids(rows))).itertuples():
        scores = rows[rows["model"] == row.model].pivot(index="question_id", columns="seed", values="score")
        p = scores.mean(axis=1)
        within = (5 / 4 * p * (1 - p)).mean()
        assert (row.within, row.between) == pytest.approx((within, p.var() - within / 5))
        assert row.seed_share == pytest.approx(within / 5 / p.var())
        alone = scores.mean()
        assert (row.seed_low, row.seed_high, row.seed_sd) == pytest.approx(
            (alone.min(), alone.max(), alone.std())
        )


@pytest.mark.parametrize("seed", [lambda rows: np.nan, lambda rows: np.arange(len(rows))])
def test_repeats_that_are_no_runs_have_a_split_but_no_single_seed_scores(seed):
    grid = next(grids(choice_rows({"only": 1}).assign(seed=seed)))
    row = variance_table(grid).iloc[0]
    assert row["within"] > 0 and np.isnan(row["seed_sd"])
    assert len(single_seed_scores(grid, "only")) == 0


def test_greedy_meets_sampled_on_the_questions_and_models_that_have_both():
    rows = choice_rows(modes=("coupled", "greedy"))
    shared = rows["question_id"].astype(int) % 3 > 0
    rows = rows[(rows["mode"] == "coupled") | (shared & (rows["model"] == "big"))]
    (row,) = greedy_table(*grids(rows)).itertuples()
    means = rows[shared[rows.index] & (rows["model"] == "big")].groupby("mode")["score"].mean()
    assert (row.model, row.questions) == ("big", 40)
    assert (row.greedy, row.sampled) == pytest.approx((means["greedy"], means["coupled"]))
    assert row.ci_low < row.diff < row.ci_high
