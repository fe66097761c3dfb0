"""What coupling saved, with the figures of Corvelo Benz et al. (arXiv 2502.01754)."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from coupled.analysis.compare import sentences as wording
from coupled.analysis.compare import tables
from coupled.analysis.compare.score_grid import Grid, Pair
from coupled.analysis.compare.views import Result, View
from coupled.display import forest, style
from coupled.display.blocks import Block, Figure, Heading, Section, Table, Text
from coupled.display.tabulate import Numbers, tabulate
from coupled.display.units import Units, factor, share, shares
from coupled.records.mode import Mode
from coupled.stats.seeds import within
from coupled.stats.variance import covariances, split_variance


def build(view: View) -> list[Section]:
    result = wording.shared_noise(view)
    if result is None or result.paired["saved"].isna().all():
        return []
    pairs = result.paired.dropna(subset="saved").sort_values("saved", ascending=False, kind="stable")
    best = wording.best_saving(pairs, view.units.level)
    pair = result.grid.pair(best["a"], best["b"])
    blocks: list[Block] = [
        Text(wording.saving(view)),
        Text(
            "Two models that share their noise tend to be lucky and unlucky together, so luck drops out of "
            "their difference. That works only while they write the same tokens, and so mostly between "
            "close relatives. The saving is in the error on a rerun of these questions: differences "
            "between questions stay."
        ),
    ]
    if len(pairs) > 1:
        blocks.append(_savings(pairs, view.units))
    blocks.append(_table(pairs, view.units))
    if len(pairs) > 1:
        blocks.append(Heading(f"The pair that gained most: {pair.a} and {pair.b}"))
    apart = _independent_pair(view.result(Mode.INDEPENDENT), result.grid, pair)
    blocks.append(_spread(pair, apart))
    if best["questions"] > 1:
        blocks.append(_error_curves(pair, apart, view.units))
    return [Section("What coupling saved", blocks, view.title)]


def _table(pairs: pd.DataFrame, units: Units) -> Table:
    saved = pairs["saved"]
    columns = tables.names(pairs) | {
        "Sampling variance removed": Numbers(share, saved),
        units.interval: Numbers(shares, pairs["saved_low"], pairs["saved_high"]),
        "Samples needed without": Numbers(lambda each: f"{factor(each)}×", saved.where(saved < 1)),
    }
    return tabulate("savings", columns, pairs, "The saving for each pair", folded=True)


def _independent_pair(result: Result | None, grid: Grid, pair: Pair) -> Pair | None:
    """The same two models run with no shared noise, if they were, on the same questions and with repeats."""
    if result is None or not {pair.a, pair.b} <= set(result.models):
        return None
    apart = result.grid.pair(pair.a, pair.b)
    asked = set(grid.question_ids[pair.summary.count > 0])
    same = asked == set(result.grid.question_ids[apart.summary.count > 0])
    return apart if same and apart.summary_a.count.max() > 1 else None


def _savings(pairs: pd.DataFrame, units: Units) -> Figure:
    shown = pairs.iloc[np.unique(np.linspace(0, len(pairs) - 1, forest.LINES).round().astype(int))]
    names = [forest.pair_name(row.a, row.b, "and") for row in shown.itertuples()]
    with forest.lines(names, spacing=0.23) as (figure, axes):
        axes.axvline(0, color=style.INK, linewidth=0.8)
        forest.estimates(axes, np.arange(len(shown)), shown["saved"], shown["saved_low"], shown["saved_high"])
        axes.set_xlim(max(axes.get_xlim()[0], min(-1.0, shown["saved"].min() - 0.1)), 1.02)
        axes.set_xlabel("Sampling variance removed")
        style.percent_ticks(axes.xaxis)
    caption = f"The saving for each pair, largest first, with its {units.interval}."
    if len(shown) < len(pairs):
        caption += (
            f" Shown are {len(shown)} of the {len(pairs):,}, evenly spaced from the largest to the smallest."
        )
    return Figure("savings", figure, caption)


def _spread(pair: Pair, apart: Pair | None) -> Figure:
    runs = {"coupled": pair} if apart is None else {"coupled": pair, "independent": apart}
    covariance = {mode: covariances(run.summary_a, run.summary_b, run.summary) for mode, run in runs.items()}
    variance = {mode: run.summary.variance for mode, run in runs.items()}
    variance.setdefault("independent", pair.summary_a.variance + pair.summary_b.variance)
    with style.figure(3.1, columns=2, sharey=True) as (figure, (left, right)):
        _histograms(left, covariance)
        _histograms(right, variance)
        left.set(xlabel="Covariance of the two models' scores", ylabel="Questions", yscale="log")
        left.set_ylim(0.7, 3 * len(pair.starts))
        right.set_xlabel("Variance of their difference")
        style.log_ticks(left.yaxis, steps=(1,))
    caption = (
        "Each question's covariance and variance over seeds; the counts are on a logarithmic scale. Shared "
        "luck shows as covariance above zero, and it lowers the variance of the difference."
    )
    if apart is None:
        caption += (
            " There was no matching independent run, so its variance is the sum of the two models' own."
        )
    return Figure("covariance", figure, caption)


def _histograms(axes: Axes, values: dict[str, np.ndarray]) -> None:
    known = {mode: each[~np.isnan(each)].round(12) for mode, each in values.items()}
    pooled = np.concatenate([[0], *known.values()])
    step = np.ptp(pooled) / 12 or 0.05
    edges = step * (np.arange(round(pooled.min() / step) - 1, round(pooled.max() / step) + 1) + 0.5)
    labels = [f"{mode}: mean {each.mean():z.3f}".replace("-", "−") for mode, each in known.items()]
    colours = [style.MODE_COLOURS[mode] for mode in known]
    axes.hist(list(known.values()), edges.tolist(), label=labels, color=colours, rwidth=0.85)
    forest.legend_over(axes, columnspacing=1.2, fontsize=9)
    axes.grid(axis="y")


def _error_curves(pair: Pair, apart: Pair | None, units: Units) -> Figure:
    coupled = split_variance(pair.summary)
    independent = coupled._replace(within=within(pair.summary_a.variance + pair.summary_b.variance))
    most = int(pair.summary_a.count.max())
    ratio = coupled.within / independent.within
    seeds = np.geomspace(1, most, 80)
    with style.figure(3.3, columns=2, sharey=True, sharex=True) as (figure, panels):
        for axes, new in zip(panels, (False, True), strict=True):
            for mode, split, line in (("independent", independent, "--"), ("coupled", coupled, "-")):
                errors = split.error(seeds, new) * units.factor
                axes.plot(seeds * coupled.questions, errors, line, color=style.MODE_COLOURS[mode], label=mode)
            axes.set_title("On other questions like these" if new else "On a rerun of these questions")
            axes.set_xlabel("Samples per model")
            axes.xaxis.set_major_formatter("{x:,.0f}")
            axes.locator_params(axis="x", nbins=5, integer=True)
            axes.grid(axis="y")
        left = panels[0]
        if apart is not None:
            measured = split_variance(apart.summary)
            whole = np.unique(np.linspace(1, most, 10).round())
            marks = {
                "color": style.MODE_COLOURS[Mode.INDEPENDENT],
                "markersize": 4,
                "label": "independent, as run",
            }
            left.plot(whole * coupled.questions, measured.error(whole) * units.factor, "s", **marks)
        if ratio < 0.99:
            _mark_saving(left, coupled.questions, most, ratio, float(independent.error(most)) * units.factor)
        left.set(ylim=(0, None), xlim=(0, None), ylabel=f"Error of the difference{units.gap_unit}")
        left.legend(loc="upper right")
    caption = (
        f"The standard error to expect with 1 to {most} seeds on {coupled.questions:,} questions, from the "
        "variances measured here. The dashed line adds the two models' own variances, as independent noise "
        "does. The right side adds the differences between questions, which no number of seeds removes."
    )
    return Figure("error", figure, caption)


def _mark_saving(axes: Axes, questions: int, seeds: int, ratio: float, error: float) -> None:
    """An arrow from the end of the independent curve back to where the coupled one is as low."""
    end, start = seeds * questions, max(seeds * ratio, 1) * questions
    arrow = {"arrowstyle": "->", "color": style.INK, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", (start, error), (end, error), arrowprops=arrow)
    beaten = f"1 coupled seed beats {seeds} independent"
    text = f"{share(1 - ratio)} fewer samples" if seeds * ratio >= 1 else beaten
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}
    below = (0, -22 if ratio > 0.3 else -8)
    axes.annotate(text, (end, error), below, textcoords="offset points", ha="right", va="top", bbox=box)
