"""The leaderboard."""

import numpy as np
import pandas as pd

from coupled.analysis.compare import sentences as wording
from coupled.analysis.compare.views import View
from coupled.display import forest, style
from coupled.display.blocks import Block, Caution, Figure, Section, Table
from coupled.display.units import Units

FAULTS = {
    "unparsed": "Unparsed",
    "truncated": "Truncated",
    "no_option": "On no option",
    "timed_out": "Timed out",
}


def build(view: View) -> list[Section]:
    main, units = view.main, view.units
    caption = (
        f"With {100 * units.level:g}% confidence, every model's true rank lies in its range, all at once. "
        + _about_faults(main.ranks)
    )
    blocks: list[Block] = [Table("leaderboard", board(main.ranks, units), caption, data=main.ranks)]
    if caution := wording.gap_caution(main):
        blocks.append(Caution(caution))
    blocks.append(_figure(view))
    for result in view.results[1:]:
        if (own := wording.gap_caution(result)) not in ("", caution):
            blocks.append(Caution(f"In {result.mode} mode: {own}"))
        caption, shown = f"Scores in {result.mode} mode", board(result.ranks, units)
        blocks.append(Table(f"leaderboard-{result.mode}", shown, caption, data=result.ranks, folded=True))
    return [Section("Scores", blocks, view.title)]


def board(ranks: pd.DataFrame, units: Units) -> pd.DataFrame:
    """Rows of `rank` or `scores`, for reading. A column that the source does not record is left out."""
    rows = list(ranks.itertuples())
    shown = {"Model": ranks["model"].tolist()}
    if "rank_low" in ranks:
        shown["Rank"] = [
            f"{r.rank_low}" if r.rank_low == r.rank_high else f"{r.rank_low}–{r.rank_high}" for r in rows
        ]
    shown |= {
        "Score": [units.score(r.score) for r in rows],
        units.interval: [units.scores(r.ci_low, r.ci_high) for r in rows],
        "Questions": ranks["questions"].tolist(),
        "Samples": ranks["samples"].tolist(),
    }
    for name, heading in FAULTS.items():
        if ranks[name].notna().any():
            shown[heading] = [Units().score(value) for value in ranks[name]]
    if ranks["tokens"].notna().any():
        shown["Tokens"] = ["–" if np.isnan(value) else f"{value:,.1f}" for value in ranks["tokens"]]
    return pd.DataFrame(shown)


def _about_faults(ranks: pd.DataFrame) -> str:
    meanings = {
        "unparsed": "Unparsed: the grader found no answer.",
        "truncated": "Truncated: the reply hit the token limit.",
        "no_option": "On no option: the probability of a reply that is none of the labels.",
        "timed_out": "Timed out: the program hit the time limit.",
        "tokens": "Tokens: the mean length of a reply.",
    }
    known = [meaning for name, meaning in meanings.items() if ranks[name].notna().any()]
    return " ".join(known) or "The source does not say which replies were unparsed or truncated."


def _figure(view: View) -> Figure:
    models, count = view.main.models[: forest.LINES], len(view.results)
    names = [style.label(model) for model in models]
    with forest.lines(names, spacing=0.18 + 0.09 * count) as (figure, axes):
        for at, result in enumerate(view.results):
            ranks = result.ranks.set_index("model").reindex(models)
            line = np.arange(len(models)) + (at - (count - 1) / 2) * 0.7 / count
            colour = style.MODE_COLOURS.get(result.mode, style.PALETTE[-at] if at else style.BLUE)
            marks = {"color": colour, "marker": style.MARKERS[at % len(style.MARKERS)]}
            spans = ranks["score"], ranks["ci_low"], ranks["ci_high"]
            forest.estimates(axes, line, *spans, label=style.label(result.mode), **marks)
        axes.set_xlabel(wording.axis_label(view, "Score"))
        if view.units.percent:
            style.percent_ticks(axes.xaxis)
        if count > 1:
            forest.legend(figure, axes)
    caption = f"Each score with its {view.units.interval}."
    if len(models) > 1:
        caption += (
            " Two models can differ clearly even where these overlap: both meet the same questions, so their "
            "difference is known better than either score."
        )
    return Figure("leaderboard", figure, caption + forest.only_first(len(view.main.models), "models"))
