import pandas as pd
import pytest

from coupled.analysis.robustness.datadecide.decisions import decisions
from coupled.analysis.robustness.datadecide.section import summary
from coupled.records.errors import UserError

RUNS = {  # size, seed, step: the scores of the recipes a, b and c
    ("1B", "x", 10): (3, 2, 1),
    ("1B", "x", 20): (1, 4, 6),
    ("1B", "y", 20): (3, 2, 8),
    ("90M", "x", 5): (3, 2, 1),
    ("90M", "x", 9): (1, 3, 2),
    ("90M", "x", 11): (9,),  # one recipe trained on
    ("150M", "x", 9): (1, 2, 3),
}
SCORES = pd.DataFrame(
    {"dataset": "piqa", "recipe": recipe, "size": size, "seed": seed, "step": step, "score": score / 10}
    for (size, seed, step), scores in RUNS.items()
    for recipe, score in zip("abc", scores, strict=False)
)


def test_each_size_and_step_is_held_against_the_largest_at_its_end():
    table = decisions(SCORES)
    found = table.dropna(subset="accuracy").set_index(["size", "step"])
    expected = {("90M", 5): 0, ("90M", 9): 2 / 3, ("150M", 9): 1, ("1B", 10): 0, ("1B", 20): 2 / 3}
    assert found["accuracy"].to_dict() == pytest.approx(expected)
    assert found.index[found["final"]].tolist() == [("90M", 9), ("150M", 9), ("1B", 20)]
    assert found["sd_seed"]["1B", 20] == pytest.approx(0.02**0.5)
    assert found["sd_recipe"]["150M", 9] == pytest.approx(0.1)
    assert "67% of the time at 90M" in summary(table) and "itself does so 67%" in summary(table)


def test_one_recipe_or_one_run_decides_nothing():
    for few in (SCORES[SCORES["recipe"] == "a"], SCORES[SCORES["size"] == "150M"]):
        with pytest.raises(UserError, match="two recipes"):
            decisions(few)
