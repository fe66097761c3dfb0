"""A balanced sample from a grid of settings."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from coupled.records.digest import digest


def balanced_cells(sizes: Sequence[int], seed: int) -> Iterator[tuple[int, ...]]:
    """Every cell of the grid once, in an order of which each beginning is a balanced sample.

    The next cell is the one whose levels have been used least, then the one whose pairs of levels have
    met least, so that no axis shadows another; the seed breaks ties. So a sample lies inside any larger
    one, and a study can grow.
    """
    grid = list(itertools.product(*map(range, sizes)))
    cells = np.array(sorted(grid, key=lambda cell: digest("format", seed, cell))).reshape(len(grid), -1)
    levels = np.zeros(len(grid))  # for each cell, the uses so far of its levels
    pairs = np.zeros(len(grid))  # and of its pairs of levels
    for _ in grid:
        best = np.where(levels == levels.min(), pairs, np.inf).argmin()
        shared = (cells == cells[best]).sum(axis=1)
        levels += shared
        pairs += shared * (shared - 1) // 2
        levels[best] = np.inf
        yield tuple(cells[best].tolist())
