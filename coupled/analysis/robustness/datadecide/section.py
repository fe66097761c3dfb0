"""What DataDecide shows: how often a small run orders two recipes as the large one does."""

import pandas as pd

from coupled.display import style
from coupled.display.blocks import Figure, Section, Table, Text
from coupled.display.tabulate import Numbers, tabulate
from coupled.display.units import Units

CAPTION = (
    "Final checkpoints. The standard deviations (sd) are of the score: where seeds or the last checkpoints "
    "differ as much as recipes do, that size cannot decide."
)


def sections(table: pd.DataFrame, level: float, page: bool = True) -> list[Section]:
    """A section for each dataset of `decisions.decisions`. Without `page`, only what a terminal shows."""
    found = []
    for dataset, own in table.groupby("dataset"):
        figures = [_figure(own)] if page else []
        found.append(Section(str(dataset), [Text(summary(own), lead=True), *figures, _table(own, level)]))
    return found


def summary(table: pd.DataFrame) -> str:
    """What the final checkpoints of one dataset say."""
    final = table[table["final"] & table["accuracy"].notna()]
    small, rerun = final[~final["target"]], final[final["target"]]
    size = table["size"].iloc[-1]
    text = f"No smaller size can be held against {size}."
    if len(small):
        claims = [
            f"{row['accuracy']:.0%} of the time at {row['size']} "
            f"({row['ci_low']:.0%} to {row['ci_high']:.0%})"
            for row in small.iloc[sorted({0, len(small) - 1})].to_dict("records")
        ]
        text = f"One small run orders two recipes as {size} does {', and '.join(claims)}."
    if len(rerun):
        text += f" Another seed at {size} itself does so {rerun['accuracy'].iloc[0]:.0%} of the time."
    return text


def _table(table: pd.DataFrame, level: float) -> Table:
    final, units = table[table["final"]], Units(level=level)
    columns = {
        "size": final["size"].mask(final["target"], final["size"] + " (rerun)"),
        **{name: final[name] for name in ("step", "recipes", "seeds")},
        "orders alike": Numbers(units.score, final["accuracy"]),
        units.interval: Numbers(units.scores, final["ci_low"], final["ci_high"]),
        **{
            f"sd by {axis}": Numbers("{:.4f}".format, final[f"sd_{axis}"])
            for axis in ("recipe", "seed", "checkpoint")
        },
    }
    return tabulate("decisions", columns, table, CAPTION)


def _figure(table: pd.DataFrame) -> Figure:
    final = table[table["final"]]
    with style.figure(3.2, 1, 2, sharey=True) as (figure, (by_size, by_step)):
        reach = [final["accuracy"] - final["ci_low"], final["ci_high"] - final["accuracy"]]
        by_size.errorbar(range(len(final)), final["accuracy"], reach, fmt="o", color=style.BLUE)
        by_size.set_xticks(range(len(final)), map(style.label, final["size"]), rotation=45)
        by_size.set(xlabel="Size, at its final checkpoint", ylabel="Pairs of recipes ordered alike")
        for place, (_, own) in enumerate(table[~table["target"]].groupby("parameters")):
            darkness = 0.25 + 0.75 * (place + 1) / len(final)
            by_step.plot(own["step"], own["accuracy"], ".-", color=style.BLUE, alpha=darkness)
        by_step.set_xlabel("Training step; darker lines are larger sizes")
        for axes in (by_size, by_step):
            axes.axhline(0.5, color=style.GREY, linewidth=0.8, linestyle="--")
        style.percent_ticks(by_size.yaxis)
    caption = "The dashed line is a coin's toss. The largest size is held against its own other seeds."
    return Figure("decision-accuracy", figure, caption)
