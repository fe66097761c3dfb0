import numpy as np
import pytest

from benchmarks import estimators
from benchmarks.simulated.sequences import make_world
from coupled.analysis.compare.score_grid import grids
from coupled.store.rows import normalize


def test_the_derived_independent_variance_equals_that_of_an_independent_run():
    world, question = make_world(), np.arange(1000)[None]
    rows, other = (
        world.rows(question, 4, np.random.default_rng(seed)).assign(seconds=1.0) for seed in (0, 1)
    )
    unshared = rows.assign(score=rows["score"].where(rows["model"] == "a", other["score"]))

    def figures(rows, error):
        [grid] = grids(normalize(rows))
        cells = estimators.line(grid, grid.pair("a", "b"), error)[4:7]
        return [float(cell.split()[0].replace(",", "")) for cell in cells]

    for error in ("se", "se_sampling"):
        (derived, coupled, cross), (run, no_gain, _) = figures(rows, error), figures(unshared, error)
        assert derived == pytest.approx(run / no_gain, rel=0.12)
        assert 1 < coupled < cross
