"""Replies that held no answer or were cut off, and whether they could explain a gap."""

import numpy as np

from coupled.findings.grid import Grid, Pair


def faults(grid: Grid, model: str) -> tuple[np.ndarray, np.ndarray]:
    """Which of a model's samples are unparsed, and which truncated: 1, 0, or NaN for unknown [cells]."""
    graded = ~np.isnan(grid.scores[model])
    unparsed, truncated = np.full((2, len(graded)), np.nan)
    if grid.setting["mode"] == "exact":
        return unparsed, truncated
    if grid.has("finish_reason"):
        reasons = grid.column("finish_reason", model)
        known = reasons.notna() & (reasons != "")
        truncated[graded] = np.where(known, reasons.isin(["length"]), np.nan)
    unparsed[graded] = grid.values("unparsed", model)[graded]
    return unparsed, truncated


def points_at_stake(grid: Grid, model: str) -> np.ndarray:
    """The score [cells] that each unparsed or truncated sample fell short by; 0 for the others."""
    if grid.setting["mode"] == "exact":
        return np.nan_to_num(grid.values("extra.no_option", model))
    unparsed, truncated = faults(grid, model)
    faulty = (unparsed == 1) | (truncated == 1)
    return np.where(faulty, grid.bounds[1] - grid.scores[model], 0)


def gap_warning(
    grid: Grid, pair: Pair, diff: float, clear: bool, stakes: dict[str, np.ndarray]
) -> str | None:
    """A warning if the model behind lost enough more to such replies to make up half of the gap."""
    behind, ahead = (pair.a, pair.b) if diff < 0 else (pair.b, pair.a)
    if not diff or not stakes[behind].any():
        return None
    excess = _lost(grid, pair, behind, stakes[behind]) - _lost(grid, pair, ahead, stakes[ahead])
    if excess < abs(diff) / 2 or not (clear or excess >= 0.02 * (grid.bounds[1] - grid.bounds[0])):
        return None
    if grid.setting["mode"] == "exact":
        cause, cure = "probability that falls on no option", "Try another prompt format."
    else:
        cause = "unparsed or truncated replies"
        cure = "Read some with `analyze.py show`; a higher sampling.max_new_tokens may help."
    return f"On {grid}, {cause} could explain much of the gap by which {behind} trails. {cure}"


def _lost(grid: Grid, pair: Pair, model: str, stakes: np.ndarray) -> float:
    shared = pair.summary_a.count > 0
    if pair.seeded:
        stakes, count = np.where(np.isnan(pair.scores_a), 0, stakes), pair.summary_a.count
    else:
        count = grid.summaries[model].count
    return float(np.mean(np.add.reduceat(stakes, grid.starts)[shared] / count[shared]))
