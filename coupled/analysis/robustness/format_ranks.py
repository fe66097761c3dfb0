"""Whether the order of the models survives a change of prompt format."""

from functools import reduce
from itertools import combinations

import numpy as np
import pandas as pd

from coupled.analysis.robustness.format_grid import FormatGrid, dense_part
from coupled.records.errors import note
from coupled.stats.multiple import holm
from coupled.stats.ranks import rank_sets
from coupled.stats.swaps import swap


def swaps(grid: FormatGrid, level: float) -> list[dict]:
    """Each pair of models, with the formats that favour each of the two most clearly."""
    records: list[dict] = []
    for a, b in combinations(grid.covered, 2):
        differences = grid.sign * (grid.scores[a] - grid.scores[b])  # above 0 where a is ahead
        if (shared := dense_part(~np.isnan(differences))) is None:
            continue
        differences = differences[np.ix_(*shared)].astype(float)
        names = grid.formats["format"].iloc[shared[1]]
        found, gaps = swap(differences, level), np.nanmean(differences, axis=0).round(6)
        record = {"a": grid.name(a), "b": grid.name(b), "formats": len(gaps)}
        record |= {"a_ahead": int((gaps > 0).sum()), "b_ahead": int((gaps < 0).sum()), "p": found.p}
        for side, column, gap in (("best", found.best, found.lead), ("worst", found.worst, found.lag)):
            low, high = (grid.sign * gap.low, grid.sign * gap.high)[:: grid.sign]
            record |= {f"{side}_diff": grid.sign * gap.mean, f"{side}_low": low, f"{side}_high": high}
            record[f"{side}_format"] = names.iloc[column]
        records.append(record)
    adjusted = holm([record["p"] for record in records])
    return [
        record | {"p_adjusted": p, "swaps": p < 1 - level}
        for record, p in zip(records, adjusted, strict=True)
    ]


def format_ranks(grid: FormatGrid, level: float) -> list[dict]:
    """Each model's rank set for its mean over formats, and the ranks it could hold under any one format."""
    models = list(grid.covered)
    if len(models) < 2:
        return []
    known = reduce(np.logical_and, (~np.isnan(grid.scores[model]) for model in models))
    if (shared := dense_part(known)) is None:
        note(f"The models share too few questions and formats of {grid.setting['dataset']} to be ranked.")
        return []
    block = np.ix_(*shared)
    scores = np.dstack([np.where(known[block], grid.scores[model][block], np.nan) for model in models])
    overall = np.nanmean(scores, axis=1, dtype=float)  # [questions, models]
    means = pd.DataFrame(np.nanmean(scores, axis=0, dtype=float).round(6))  # [formats, models]
    seen = means.rank(axis=1, method="min", ascending=grid.sign < 0)
    table = pd.DataFrame({"model": map(grid.name, models), "score": overall.mean(axis=0)})
    table["rank_low"], table["rank_high"] = rank_sets(grid.merit(overall), level=level)
    table["seen_low"], table["seen_high"] = seen.min().astype(int), seen.max().astype(int)
    table["any_low"], table["any_high"] = _under_any_format(grid.merit(scores), level)
    return table.sort_values("score", ascending=grid.sign < 0).to_dict("records")


def _under_any_format(scores: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """The span of the formats' own rank sets. Whichever format one picks, it holds that format's ranks."""
    models = scores.shape[2]
    low, high = np.full(models, models), np.ones(models, dtype=int)
    for column in range(scores.shape[1]):
        best, worst = rank_sets(scores[:, column], level=level)
        low, high = np.minimum(low, best), np.maximum(high, worst)
        if (high - low == models - 1).all():
            break
    return low, high
