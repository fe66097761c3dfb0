"""A figure for each of the five questions of `robustness`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Drawing

from coupled.analysis.robustness.across_formats import Tables
from coupled.analysis.robustness.format_questions import DIFFICULTIES, LENGTHS
from coupled.analysis.robustness.sentences import lower_is_better
from coupled.display import style
from coupled.display.blocks import Figure

MOST_DOTS = 300


def draw(key: str, tables: Tables) -> Figure | None:
    """For the answer with this key, where its table allows one."""
    makers = {
        "spread": _spread,
        "enumerators": _enumerators,
        "axes": _axes,
        "groups": _groups,
        "swaps": _ranks,
    }
    return makers[key](tables) if key in tables else None


def _spread(tables: Tables) -> Figure:
    spread = tables["spread"].sort_values(["parameters", "model"], ascending=False)
    height = 0.9 + 0.45 * len(spread)
    with style.figure(height, 1, 2, sharey=True, width_ratios=[3, 2]) as (figure, (left, right)):
        for place, model in enumerate(spread["model"]):
            scores = np.sort(tables["formats"]["score"][tables["formats"]["model"] == model])
            scores = scores[np.linspace(0, len(scores) - 1, min(len(scores), MOST_DOTS)).astype(int)]
            jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(scores))
            left.scatter(100 * scores, place + jitter, 18, style.BLUE, alpha=0.55, linewidths=0)
        _bars(right, spread, "spread", np.arange(len(spread)), 0)
        style.name_rows(left, spread["model"])
        left.set_xlabel("Score under each format, %")
        right.set(xlabel="Standard deviation beyond noise, points", xlim=(0, None))
    return Figure("format-spread", figure, "Each dot is one format. Larger models stand higher.")


def _enumerators(tables: Tables) -> Figure:
    table = tables["enumerators"]
    models = list(table["model"].unique())
    with style.figure(0.9 + 0.35 * len(models), 1, 2, sharey=True) as (figure, panels):
        for axes, (measure, part) in zip(panels, table.groupby("measure", sort=False), strict=True):
            axes.axvline(0, color=style.GREY, linewidth=0.8)
            _bars(axes, part, "rare_minus_common", np.arange(len(part)), 0)
            axes.set_xlabel(f"{str(measure).capitalize()}: rare minus common, points")
        style.name_rows(panels[0], models)
    left = "score better, but are less steady" if lower_is_better(tables) else "do worse"
    return Figure("rare-enumerators", figure, f"Left of the line, rare enumerators {left}.")


def _axes(tables: Tables) -> Figure | None:
    table = tables["axes"].dropna(subset="spread")
    if table.empty:
        return None
    order = table.groupby("axis")["spread"].mean().sort_values(ascending=False).index
    label = "Standard deviation that it causes, points"
    figure = _by_model(table, table["axis"], list(order), "spread", label)
    return Figure("format-axes", figure, "How far each axis moves the score.")


def _groups(tables: Tables) -> Figure:
    table = tables["groups"][tables["groups"]["by"] != "subject"]
    names = table["group"].where(table["by"] == "all", table["by"] + ": " + table["group"])
    place = table["group"].map(["all", *DIFFICULTIES, *LENGTHS].index)
    order = list(names[place.sort_values().index].unique())
    figure = _by_model(table, names, order, "agreement", "Chance that two formats give the same answer, %")
    caption = "Difficulty is the models' mean score. An easy question is bound to be fairly steady."
    return Figure("steady-questions", figure, caption)


def _ranks(tables: Tables) -> Figure | None:
    if "ranks" not in tables:
        return None
    ranks = tables["ranks"]
    places = np.arange(len(ranks))
    with style.figure(1.2 + 0.35 * len(ranks)) as (figure, axes):
        for kind, name, colour, height in (
            ("any", "any one format", style.SKY, 0.6),
            ("rank", "the mean over formats", style.BLUE, 0.25),
        ):
            low, high = ranks[f"{kind}_low"], ranks[f"{kind}_high"]
            axes.barh(places, high - low + 0.8, height, low - 0.4, color=colour, label=name)
        style.name_rows(axes, ranks["model"])
        axes.set(xticks=places + 1, xlim=(0.5, len(ranks) + 0.5), xlabel="Rank")
        figure.legend(loc="outside upper right", ncols=2)
    return Figure("format-ranks", figure, "The ranks that each model could hold.")


def _by_model(table: pd.DataFrame, names: pd.Series, order: list[str], column: str, label: str) -> Drawing:
    """A row for each name, with a bar for each model."""
    models = sorted(table["model"].unique())
    with style.figure(1.1 + len(order) * (0.16 + 0.09 * len(models))) as (figure, axes):
        for index, model in enumerate(models):
            own = table["model"] == model
            shift = 0.7 * ((index + 0.5) / len(models) - 0.5)
            _bars(axes, table[own], column, names[own].map(order.index).to_numpy() + shift, index)
        style.name_rows(axes, order)
        axes.set(xlabel=label, xlim=(0, None))
        labels = map(style.label, models)
        figure.legend(axes.containers, labels, loc="outside upper right", ncols=min(len(models), 3))
    return figure


def _bars(axes: Axes, table: pd.DataFrame, column: str, places: np.ndarray, look: int) -> None:
    value, low, high = (100 * table[key].to_numpy(float) for key in (column, "ci_low", "ci_high"))
    colour, marker = style.PALETTE[look % len(style.PALETTE)], style.MARKERS[look % len(style.MARKERS)]
    reach = np.clip([value - low, high - value], 0, None)
    axes.errorbar(value, places, xerr=reach, fmt=marker, color=colour, markersize=4.5, clip_on=False)
    axes.grid(axis="x")
