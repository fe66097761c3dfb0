"""What the prompt format does to each model's score: the spread, its causes, and the rare enumerators."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from coupled.analysis.robustness.format_grid import FormatGrid, dense_part
from coupled.analysis.robustness.format_questions import agreement
from coupled.stats.axes import Design, axis_effects, group_difference
from coupled.stats.intervals import mean_interval
from coupled.stats.spread import Spread, deviations, spread, variance_slope

COMMON = ("capitals", "lowercase", "numbers")
RARE = ("roman", "keyboard", "greek")

Records = list[dict[str, Any]]


def model_effects(grid: FormatGrid, model: int, level: float) -> Iterator[tuple[str, Records]]:
    """One model's rows of the tables `spread`, `formats`, `axes`, `values` and `enumerators`."""
    scores, formats = grid.block(model), grid.formats.iloc[grid.covered[model][1]]
    parts, typical = deviations(scores), np.nanmean(scores, axis=1)
    axes = formats.drop(columns="format").astype("str").fillna("")
    design = Design({str(axis): pd.factorize(values)[0] for axis, values in axes.items()})
    # Scores as measured, not as fitted: a format's own figure must agree with `compare` and `rank`.
    by_format = np.nanmean(scores, axis=0)
    found = spread(parts, len(formats), level)
    worst, best = (by_format.min(), by_format.max())[:: grid.sign]
    overall = {
        "parameters": grid.models["parameters"].iloc[model],
        "formats": len(formats),
        "questions": len(scores),
        "score": typical.mean(),
        "worst": worst,
        "best": best,
        "sd_seen": found.seen,
        "spread": found.sd,
        "ci_low": found.low,
        "ci_high": found.high,
        "lower_is_better": grid.sign < 0,
    }
    yield "spread", [overall]
    yield "formats", pd.DataFrame({"format": formats["format"], "score": by_format}).to_dict("records")
    yield "axes", _axes(parts, design, found, level)
    yield "values", [record for axis in design.axes for record in _values(scores, axes[axis], level)]
    if "enumerator" in design.axes:
        measures = {"score": parts, "agreement": deviations(agreement(grid, model))}
        yield "enumerators", _rare(measures, design, axes["enumerator"], level)


def size_trend(grid: FormatGrid, level: float) -> Records:
    """How the variance over formats changes with a tenfold size. Copies of one model share one weight."""
    sizes = grid.models["parameters"].astype(float)
    sizes = sizes.groupby(grid.models["base"]).transform("max")  # a quantized file may count fewer
    models = [model for model in grid.covered if sizes[model] > 0]
    if sizes[models].nunique() < 2:
        return []
    shared = dense_part(reduce(np.logical_and, (~np.isnan(grid.scores[model]) for model in models)))
    if shared is None:
        return []
    parts = [deviations(grid.scores[model][np.ix_(*shared)].astype(float)) for model in models]
    bases = grid.models["base"][models]
    weights = 1 / bases.map(bases.value_counts()).to_numpy(float)
    slope, low, high = variance_slope(parts, np.log10(sizes[models].to_numpy()), weights, level)
    verdict = "steadier" if high < 0 else "less steady" if low > 0 else "unclear"
    trend = {"variance_slope": slope, "ci_low": low, "ci_high": high, "larger": verdict}
    return [{"models": bases.nunique()} | trend]


def _axes(parts: np.ndarray, design: Design, whole: Spread, level: float) -> Records:
    effects = axis_effects(parts, design, level)
    # A share is given only where it is neither one of noise nor one that confounded axes each claim.
    moves = whole.low > 0 or any(effect.low > 0 for effect in effects.values())
    own = {axis: e.sd**2 for axis, e in effects.items() if moves and (e.separable or e.low > 0)}
    total = max(whole.variance, sum(own.values()))
    return [
        {
            "axis": axis,
            "values": design.bases[axis].shape[1] + 1,
            "spread": effect.sd,
            "ci_low": effect.low,
            "ci_high": effect.high,
            "share": own[axis] / total if axis in own else np.nan,
            "separable": effect.separable,
            "p": effect.p,
        }
        for axis, effect in effects.items()
    ]


def _values(scores: np.ndarray, values: pd.Series, level: float) -> Records:
    records, totals, known = [], np.nan_to_num(scores), np.isfinite(scores).astype(float)
    codes, names = pd.factorize(values, sort=True)
    for code, value in enumerate(names):
        chosen = (codes == code).astype(float)
        with np.errstate(invalid="ignore"):
            found = mean_interval(totals @ chosen / (known @ chosen), level=level)
        records.append(
            {"axis": values.name, "value": value, "formats": int(chosen.sum()), "score": found.mean}
            | {"ci_low": found.low, "ci_high": found.high}
        )
    return records


def _rare(measures: dict[str, np.ndarray], design: Design, enumerators: pd.Series, level: float) -> Records:
    rare, common = enumerators.isin(RARE).to_numpy(), enumerators.isin(COMMON).to_numpy()
    if not (rare.any() and common.any()):
        return []
    weights = rare / rare.sum() - common / common.sum()
    records = []
    for name, parts in measures.items():
        difference, low, high = group_difference(parts, design, "enumerator", weights, level)
        records.append({"measure": name, "rare_minus_common": difference, "ci_low": low, "ci_high": high})
    return records
