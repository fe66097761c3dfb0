import numpy as np
import pytest

from benchmarks import estimators
from benchmarks.simulated.sequences import make_world
from coupled.findings.grid import grids
from coupled.results.rows import normalize


def test_the_derived_independent_variance_equals_that_of_an_independent_run():
    world, question = make_world(), np.arange(1000)[None]
    rows, other = (
        world.rows(question, 4, np.random.default_rng(seed)).assign(seconds=1.0) for seed in (0, 1)
    )
    unshared = rows.assign(score=rows["score"].where(rows["model"] == "a", other["score"]))

    def samples(rows, error):
        [grid] = grids(normalize(rows))
        return {
            line[4]: line[5].replace(",", "") for line in estimators.lines(grid, grid.pair("a", "b"), error)
        }

    for error in ("se", "se_sampling"):
        derived, run = samples(rows, error), samples(unshared, error)
        assert float(derived["independent"]) == pytest.approx(float(run["coupled"]), rel=0.12)
        assert float(derived["independent"]) > float(derived["coupled"]) > float(derived["cross"])
