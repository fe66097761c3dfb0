"""Which models to pair, and what a reader must know about each pairing."""

import difflib
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from coupled.analysis.compare.score_grid import Grid, Pair
from coupled.records.errors import UserError, note


def check_baseline(rows: pd.DataFrame, baseline: str | None) -> None:
    if baseline is None or (rows["model"] == baseline).any():
        return
    models = [str(model) for model in rows["model"].unique()]
    close = difflib.get_close_matches(baseline, models, n=1)
    cure = f"Did you mean {close[0]!r}? " if close else ""
    raise UserError(f"The baseline {baseline!r} is not in the results. {cure}They have: {', '.join(models)}.")


def pairs(grid: Grid, baseline: str | None = None) -> Iterator[Pair]:
    """Every two models that share a sample; with a baseline, each other model (a) and the baseline (b)."""
    models = [model for model in grid.models if grid.summaries[model].count.any()]
    if len(models) == 1:
        note(f"On {grid} only {models[0]} has scores, so there is nothing to compare it with.")
        return
    if baseline is not None and baseline not in models:
        note(f"On {grid} the baseline {baseline} has no scores, so nothing is compared there.")
        return
    dtypes = {model: "/".join(grid.labels("dtype", model)) for model in models}
    against_baseline = [(model, baseline) for model in models if baseline not in (None, model)]
    for a, b in against_baseline or combinations(models, 2):
        pair = grid.pair(a, str(b))
        _note_left_out(grid, pair)
        if pair.samples:
            if dtypes[a] and dtypes[pair.b] and dtypes[a] != dtypes[pair.b]:
                note(
                    f"{a} ran in {dtypes[a]} and {b} in {dtypes[pair.b]}, so their difference includes "
                    "that of the dtypes."
                )
            if _made_with(grid, a) == _made_with(grid, pair.b) and grid.labels("weights", a):
                note(f"{a} and {b} have the same weights and settings, so a model is compared with itself.")
            yield pair


def cluster_labels(grid: Grid, cluster: bool) -> np.ndarray | None:
    """The questions' clusters if asked for. Says so when the choice does not suit the questions."""
    labels = grid.clusters()
    related = len(pd.unique(labels)) < len(labels)
    dataset = grid.setting["dataset"]
    if cluster and not related and not grid.split:
        note(f"No two questions of {dataset} share a group, so clustering changes nothing there.")
    if related and not cluster:
        note(f"Some questions of {dataset} share a passage. --cluster counts those as one unit.")
    return labels if cluster else None


def _made_with(grid: Grid, model: str) -> list[list[str]]:
    return [grid.labels(name, model) for name in ("weights", "quantization", "dtype", "template_digest")]


def _note_left_out(grid: Grid, pair: Pair) -> None:
    unit = "samples" if pair.seeded else "questions"
    if not pair.samples:
        counts = [grid.summaries[model].count for model in (pair.a, pair.b)]
        cure = (
            "Run both with the same seeds, or drop the seed column to pair their per-question means."
            if np.minimum(*counts).any()
            else "Run both on the same questions."
        )
        note(f"On {grid}, {pair.a} and {pair.b} share no {unit}, so they are not compared. {cure}")
        return
    left_out = []
    for model in (pair.a, pair.b):
        count = grid.summaries[model].count
        if extra := (count.sum() if pair.seeded else np.count_nonzero(count)) - pair.samples:
            left_out.append(f"{unit} that only {model} has" if grid.split else f"{extra:,} {unit} of {model}")
    if left_out:
        note(f"On {grid}, pairing {pair.a} with {pair.b} leaves out {' and '.join(left_out)}.")
