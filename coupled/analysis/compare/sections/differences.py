"""Which models differ, by how much, and how sure that is."""

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap, Normalize

from coupled.analysis.compare import sentences as wording
from coupled.analysis.compare.views import View
from coupled.display import forest, style
from coupled.display.blocks import Block, Figure, Section, Table, Text
from coupled.display.units import Units, p_value

LABELLED = 12  # models up to which the matrix has room for numbers
COLOURS = LinearSegmentedColormap.from_list(  # with no white, so that the smallest clear gap has a tint
    "gaps", [(0, style.VERMILION), (0.5, "#fbe9dc"), (0.5, "#dcecf5"), (1, style.BLUE)]
)


def build(view: View) -> list[Section]:
    main, units = view.main, view.units
    if main.paired.empty:
        return []
    blocks: list[Block] = [
        Text(
            "Each difference is taken question by question, on the samples that both models have. Its "
            "interval says what to expect on other questions like these."
        )
    ]
    if len(view.key_pairs):
        blocks.append(_forest(view))
    if view.request.baseline is None and len(main.models) > 2:
        blocks.append(_matrix(view))
    blocks.append(
        Table(
            "differences",
            table(main.pairs, units),
            "Every difference, with its errors and its p-value",
            data=main.pairs,
            folded=len(main.pairs) > 10,
        )
    )
    blocks += [
        Table(
            f"differences-{r.mode}",
            table(r.pairs, units),
            f"Differences in {r.mode} mode",
            data=r.pairs,
            folded=True,
        )
        for r in view.results[1:]
        if len(r.pairs)
    ]
    return [Section("Differences", blocks, view.title)]


def table(pairs: pd.DataFrame, units: Units) -> pd.DataFrame:
    """Rows of `compare`, for reading."""
    rows = list(pairs.itertuples())
    shown = {"Model": pairs["a"].tolist(), "Against": pairs["b"].tolist()}
    if (pairs["estimator"] != "paired").any():
        shown["Estimator"] = pairs["estimator"].tolist()
    shown[f"Difference{units.gap_unit}"] = [units.gap(r.diff) for r in rows]
    shown[units.interval] = [units.gaps(r.ci_low, r.ci_high) for r in rows]
    shown["Standard error"] = [units.gap(r.se, "") for r in rows]
    if pairs["se_sampling"].notna().any():
        shown["Error on a rerun"] = [units.gap(r.se_sampling, "") for r in rows]
    shown["Adjusted p"] = [p_value(r.p_adjusted) for r in rows]
    shown["Verdict"] = [wording.verdict(r, units.level) for r in rows]
    return pd.DataFrame(shown)


def _forest(view: View) -> Figure:
    pairs, units = view.key_pairs.head(forest.LINES), view.units
    crossed = pairs[["a", "b"]].merge(view.main.crossed, how="left")
    with_cross = crossed["diff"].notna().any()
    series = [(pairs, "paired", style.BLUE, "o", -0.16 * with_cross)]
    series += [(crossed, "cross-scored", style.GREEN, "D", 0.16)] if with_cross else []
    names = [forest.pair_name(row.a, row.b) for row in pairs.itertuples()]
    with forest.lines(names, spacing=0.27 + 0.13 * with_cross) as (figure, axes):
        axes.axvline(0, color=style.INK, linewidth=0.8)
        for rows, name, colour, marker, shift in series:
            spans = rows[["diff", "ci_low", "ci_high"]].to_numpy(float).T * units.factor
            line, clear = np.arange(len(rows)) + shift, rows["clear"].eq(True).to_numpy()
            marks = {"color": colour, "marker": marker}
            forest.estimates(axes, line[clear], *spans[:, clear], label=name, **marks)
            forest.estimates(axes, line[~clear], *spans[:, ~clear], markerfacecolor="white", **marks)
        axes.set_xlabel(wording.axis_label(view, f"Difference in score{units.gap_unit}"))
        if with_cross:
            forest.legend(figure, axes)
    if view.request.baseline is not None:
        which = "Each model minus the baseline"
    else:
        which = (
            "Each model against its neighbour in the ranking"
            if len(view.main.paired) > 3
            else "Each difference"
        )
    caption = f"{which}, with its {units.interval}. A filled mark is a clear difference; a hollow one is not."
    return Figure("differences", figure, caption + forest.only_first(len(view.key_pairs), "pairs"))


def _matrix(view: View) -> Figure:
    models, units = view.main.models[: forest.LINES], view.units
    size = len(models)
    gaps, clear = np.full((size, size), np.nan), np.zeros((size, size), bool)
    for row in view.main.paired.itertuples():
        if row.a in models and row.b in models:
            a, b = models.index(row.a), models.index(row.b)
            gaps[a, b], gaps[b, a] = row.diff, -row.diff
            clear[a, b] = clear[b, a] = row.clear
    reach = float(np.abs(gaps[clear]).max(initial=1e-9)) * units.factor
    with style.figure(0.9 + size * (0.42 if size <= LABELLED else 0.22)) as (figure, axes):
        shaded = np.where(clear, gaps * units.factor, np.nan)
        scale = COLOURS if view.main.grid.sign > 0 else COLOURS.reversed()
        colours = {"cmap": scale, "norm": Normalize(-1.25 * reach, 1.25 * reach)}  # pale enough for text
        mesh = axes.pcolormesh(shaded, edgecolors=style.FAINT, linewidth=0.5, **colours)
        if size <= LABELLED:
            for a, b in np.argwhere(~np.isnan(gaps)):
                text = units.gap(gaps[a, b]) if clear[a, b] else f"({units.gap(gaps[a, b])})"
                colour = "black" if clear[a, b] else style.GREY
                axes.text(
                    b + 0.5, a + 0.5, text, ha="center", va="center", color=colour, fontsize=9 - (size > 8)
                )
        elif clear.any():
            figure.colorbar(mesh, label=f"Row minus column{units.gap_unit}", aspect=40).outline.set_visible(
                False
            )
        middles = np.arange(size) + 0.5
        axes.set_yticks(middles, [f"{style.label(model)}  ({at + 1})" for at, model in enumerate(models)])
        axes.set_xticks(middles, [f"({at + 1})" if size <= LABELLED else str(at + 1) for at in range(size)])
        axes.invert_yaxis()
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
        axes.spines[:].set_visible(False)
    unclear = "are in brackets, with no colour" if size <= LABELLED else "have no colour"
    caption = (
        f"The row's model minus the column's{units.gap_unit}: blue where the row is better, and orange where "
        f"it is worse. Differences that are not clear {unclear}."
    )
    return Figure("matrix", figure, caption + forest.only_first(len(view.main.models), "models"))
