"""The page for DataDecide: how often a small run orders two recipes as the large one does."""

import pandas as pd

from coupled.analysis.robustness.decisions import readable, summary
from coupled.display import style
from coupled.display.blocks import Figure, Section, Table, Text

CAPTION = (
    "Final checkpoints. The standard deviations (sd) are of the score: where seeds or the last checkpoints "
    "differ as much as recipes do, that size cannot decide."
)


def sections(table: pd.DataFrame) -> list[Section]:
    """A section for each dataset of `findings.decisions.decisions`."""
    return [
        Section(
            str(dataset),
            [
                Text(summary(own), lead=True),
                _figure(own),
                Table("decisions", readable(own), CAPTION, data=own),
            ],
        )
        for dataset, own in table.groupby("dataset")
    ]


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
