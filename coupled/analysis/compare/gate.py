"""Is each variant within a margin of the baseline? A verdict that may be asked for again and again."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from coupled.analysis.compare.cross_estimate import Withheld
from coupled.analysis.compare.estimators import ESTIMATORS, PAIRED, Estimator
from coupled.analysis.compare.faults import Losses
from coupled.analysis.compare.missing import Gains, gains
from coupled.analysis.compare.pairs import check_baseline, pairs
from coupled.analysis.compare.score_grid import Grid, Pair, grids
from coupled.records.errors import MODELS, UserError, note
from coupled.stats.betting import evidence_above, fewest_questions
from coupled.stats.intervals import check_level
from coupled.store.completeness import check_whole
from coupled.store.rows import normalize

WITHIN, WORSE, INCONCLUSIVE = "within", "worse", "inconclusive"
POOLED = "pooled"


class _Series(NamedTuple):
    setting: dict[str, Any]
    values: np.ndarray  # [questions, 3]: the variant's `Gains`, in the subset order
    available: float  # questions in the dataset; NaN if unknown
    missing: int = 0  # samples
    sign: int = 1  # turns a gain into variant minus baseline


_NOTHING = np.empty((0, len(Gains._fields)))


def gate(
    rows: pd.DataFrame, baseline: str, margin: float, estimator: str = PAIRED.name, level: float = 0.95
) -> pd.DataFrame:
    """One verdict per variant and setting, and one for each mode over all its datasets' questions."""
    check_level(level)
    check_margin(margin)
    rows = normalize(rows)
    check_whole(rows)
    check_baseline(rows, baseline)
    variants = [model for model in rows["model"].unique() if model != baseline]
    if not variants:
        raise UserError(f"The results hold only the baseline {baseline}. Run a variant to compare with it.")

    found: dict[tuple[str, str], list[_Series]] = defaultdict(list)
    chosen, compared = ESTIMATORS[estimator], False
    for grid in grids(rows):
        check_scale(grid)
        values = {pair.a: _series(grid, pair, chosen, margin) for pair in pairs(grid, baseline)}
        compared |= bool(values)
        for variant in variants:
            if variant not in grid.models:
                note(f"On {grid}, {MODELS} cannot pass, having no samples there.", "absent", [variant])
            series = values.get(variant) or _Series(grid.setting, _NOTHING, grid.dataset_size())
            found[grid.setting["mode"], variant].append(series)
    if not compared:
        raise UserError(f"No variant shares a scored sample with {baseline}. Run them in one sweep.")
    if len({mode for mode, _ in found}) > 1:
        note("Every mode gets its own verdict, and all count. To gate on one, add --where mode=coupled.")

    records = [
        {
            **series.setting,
            "model": variant,
            "baseline": baseline,
            "estimator": estimator,
            **_verdict(series, margin, chosen.limit, 1 - level),
        }
        for (_, variant), parts in found.items()
        for series in [*parts, *_pooled(parts)]
    ]
    return pd.DataFrame(records).astype({"questions_needed": "Int64"})


def check_margin(margin: float) -> None:
    if not 1e-6 <= margin < 1:
        raise UserError(f"The margin is a share of the score between 0 and 1, as in 0.01, not {margin}.")


def check_scale(grid: Grid) -> None:
    if grid.bounds != (0, 1):
        raise UserError(
            f"A margin can be certified only for scores from 0 to 1, but those of {grid.setting['dataset']} "
            f"run from {grid.bounds[0]:g} to {grid.bounds[1]:g}. Rescale them by their lowest and highest "
            "possible values."
        )


def _series(grid: Grid, pair: Pair, estimator: Estimator, margin: float) -> _Series:
    if not grid.ordered:
        note(
            "With no column `place`, the questions are shuffled, and only a single look is guaranteed. "
            "To look again as a table grows, number its questions in `place` in the order that you add them."
        )
    elif grid.has_gaps(pair.a, pair.b):
        note(
            f"On {grid}, the samples that {pair.b} shares with {MODELS} have gaps in the subset order, so "
            "they may be no fair sample and get no verdict. Run the same sweep again, or choose the seeds "
            "or subjects that both have with --where.",
            "gaps",
            [pair.a],
        )
        return _Series(grid.setting, _NOTHING, grid.dataset_size())
    diff = float(np.nanmean(pair.summary_a.mean - pair.summary_b.mean))
    if abs(diff) > margin:
        Losses(grid).warn(pair, diff, significant=True)
    try:
        difference = estimator.estimate(grid, pair).difference
    except Withheld as reason:
        raise UserError(
            f"On {grid}, {pair.a} and {pair.b} have no {estimator.name} estimate: {reason}. "
            f"--estimator {PAIRED.name} works without one."
        ) from None
    found, missing = gains(grid, pair, difference, estimator)
    if missing:
        note(
            f"On {grid}, scores are missing on one side where {pair.b} is paired with {MODELS}. Each counts "
            "as the worst that it could be for a pass. Fill them in, or if they were never meant to be "
            "there, choose what both have with --where.",
            "missing",
            [pair.a],
        )
    values = np.column_stack(found)[grid.order]
    return _Series(grid.setting, values[~np.isnan(values[:, 0])], grid.dataset_size(), missing, grid.sign)


def _pooled(parts: list[_Series]) -> list[_Series]:
    """All the questions, with the datasets evenly interleaved, so that every stretch has the same mix."""
    mode, datasets = parts[0].setting["mode"], {part.setting["dataset"] for part in parts}
    if len(datasets) == 1:
        return []
    if len(datasets) < len(parts):
        note(f"No verdict is pooled in {mode} mode, as a dataset has several formats or sampling settings.")
        return []
    setting = {"dataset": POOLED, "mode": mode, "format": None, "sampling": None}
    if not all(len(part.values) for part in parts):  # the rest cannot speak for all
        return [_Series(setting, _NOTHING, np.nan)]
    position = np.concatenate([(np.arange(len(part.values)) + 0.5) / len(part.values) for part in parts])
    values = np.concatenate([part.values for part in parts])[np.argsort(position, kind="stable")]
    sign = max(part.sign for part in parts)  # where directions differ, diff is the gain
    return [_Series(setting, values, sum(p.available for p in parts), sum(p.missing for p in parts), sign)]


def _verdict(series: _Series, margin: float, limit: float, alpha: float) -> dict[str, Any]:
    values, fewest = Gains(*series.values.T), fewest_questions(margin, alpha, limit)
    record: dict[str, Any] = {"margin": margin, "questions": np.count_nonzero(~np.isnan(values.seen))}
    record |= {"diff": np.nan, "bound_low": -1.0, "bound_high": 1.0, "verdict": INCONCLUSIVE}
    record |= {"questions_needed": np.nan, "missing": series.missing}
    if not record["questions"]:
        return record
    gain, count = float(np.nanmean(values.seen)), len(values.seen)
    above = evidence_above(values.least, -margin, margin, limit, alpha)
    below = evidence_above(-values.most, margin, margin, limit, alpha)
    bounds = series.sign * max(above.bound, -1.0), series.sign * min(-below.bound, 1.0)
    record |= {"diff": series.sign * gain + 0.0, "bound_low": bounds[:: series.sign][0]}
    record |= {"bound_high": bounds[:: series.sign][1]}
    leading, verdict = (above, WITHIN) if gain > -margin else (below, WORSE)
    if leading.needed == 0:
        return record | {"verdict": verdict, "questions_needed": 0}

    if count < fewest:
        note(f"A margin of {margin:g} needs at least {fewest:,} questions, even for an identical copy.")
    if np.isinf(leading.needed):
        if not series.missing:
            note("Where diff lies at the margin itself, no number of questions is expected to settle it.")
        return record
    # A chance lead in a small pilot must not promise a pass sooner than an identical copy could get one.
    needed = max(leading.needed, fewest - count) if abs(gain) < margin else leading.needed
    if count + needed > series.available:
        name = "All datasets together have" if series.setting["dataset"] == POOLED else "{dataset} has"
        note(
            f"{name.format_map(series.setting)} only {series.available:,.0f} questions, which may be too "
            "few. `analyze.py plan` says whether more seeds would do; otherwise widen the margin."
        )
    return record | {"questions_needed": needed}
