"""How much of each score is luck: the variance split, single seeds, and greedy decoding."""

from typing import Any

import numpy as np
import pandas as pd

from coupled.analysis.compare.score_grid import Grid
from coupled.stats.intervals import mean_interval
from coupled.stats.variance import seed_scores, split_variance


def variance_table(grid: Grid) -> pd.DataFrame:
    """A row for each model that has repeats of its questions. `seed_*` describe the single-seed scores."""
    records = []
    for model, summary in grid.summaries.items():
        split = split_variance(summary)
        if np.isnan(split.within):
            continue
        alone = single_seed_scores(grid, model)
        spread = (alone.min(), alone.max(), alone.std(ddof=1)) if len(alone) > 1 else (np.nan,) * 3
        records.append(
            {
                "model": model,
                "score": np.nanmean(summary.mean),
                "seeds": int(summary.count.max()),
                **split._asdict(),
                "seed_share": split.seed_share,
                **dict(zip(("seed_low", "seed_high", "seed_sd"), spread, strict=True)),
            }
        )
    return pd.DataFrame(records)


def single_seed_scores(grid: Grid, model: str) -> np.ndarray:
    """What a run with one seed would have scored [whole seeds]. Repeats with no seed give nothing."""
    seed = grid.values("seed", model)
    known = ~np.isnan(seed)
    seeds, column = np.unique(seed[known], return_inverse=True)
    if len(seeds) * len(grid.question_ids) > 20 * len(seed):  # a seed per sample: no seed is a run
        return np.empty(0)
    scores = np.full((len(grid.question_ids), len(seeds)), np.nan)
    scores[grid.question[known], column] = grid.scores[model][known]
    return seed_scores(scores)


def greedy_table(sampled: Grid, greedy: Grid, level: float = 0.95, cluster: bool = False) -> pd.DataFrame:
    """Each model's greedy score minus its sampled one, on the questions that have both."""
    place = greedy.question_ids.get_indexer(sampled.question_ids)
    clusters = sampled.clusters() if cluster else None
    records: list[dict[str, Any]] = []
    for model in (model for model in sampled.models if model in greedy.models):
        means = sampled.summaries[model].mean
        gaps = np.append(greedy.summaries[model].mean, np.nan)[place] - means
        if (shared := ~np.isnan(gaps)).any():
            gap = mean_interval(gaps, (-sampled.span, sampled.span), clusters=clusters, level=level)
            score = means[shared].mean()
            records.append(
                {"model": model, "questions": int(shared.sum()), "sampled": score, "greedy": score + gap.mean}
                | {"diff": gap.mean, "ci_low": gap.low, "ci_high": gap.high, "p": gap.p}
            )
    return pd.DataFrame(records)
