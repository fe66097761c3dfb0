"""The figure of win rates."""

import numpy as np
import pandas as pd

from coupled.display import style
from coupled.display.blocks import Figure
from coupled.display.units import Units


def win_rate_bars(ranking: pd.DataFrame, units: Units) -> Figure:
    """A bar for each model and mode, from one dataset's rows of `rank_battles`."""
    models, modes = ranking["model"].unique(), ranking["mode"].unique()
    thickness = 0.8 / len(modes)
    with style.figure(0.9 + len(models) * (0.1 + 0.16 * len(modes))) as (figure, axes):
        for index, mode in enumerate(modes):
            own = ranking[ranking["mode"] == mode].set_index("model").reindex(models)
            places = np.arange(len(models)) - 0.4 + thickness * (index + 0.5)
            colour = style.MODE_COLOURS.get(mode, style.SKY)
            axes.barh(places, own["score"], thickness * 0.9, color=colour, label=style.label(mode))
            axes.hlines(places, own["ci_low"], own["ci_high"], color=style.INK, linewidth=1)
        style.name_rows(axes, models)
        axes.set(xlim=(0, None), xlabel="average win rate")
        axes.grid(axis="x")
        style.percent_ticks(axes.xaxis)
        if len(modes) > 1:
            figure.legend(loc="outside upper right", ncols=len(modes))
    caption = (
        f"Each model's share of battles won, averaged over its rivals, with {units.interval}s over questions."
    )
    return Figure("win-rates", figure, caption)
