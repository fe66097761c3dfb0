"""The questions on which two models disagree, with their responses side by side."""

import numpy as np
import pandas as pd

from coupled.analysis import entries as samples
from coupled.analysis.compare.views import View
from coupled.display.blocks import Entries, Entry, Section, Text
from coupled.stats.seeds import per_question

PAIRS = 28  # all those of eight models; with more, only the pairs that the summary names


def build(view: View, most: int) -> list[Section]:
    """Lists at most `most` questions, shared equally among the pairs."""
    paired = view.main.paired if len(view.main.paired) <= PAIRS else view.key_pairs
    if paired.empty:
        return []
    found = [_disagreements(view, row.a, row.b, max(most // len(paired), 1)) for row in paired.itertuples()]
    total = sum(count for _, count in found)
    which = "two models" if len(paired) == len(view.main.paired) else "two neighbours in the ranking"
    if not total:
        return [Section("Disagreements", [Text(f"No {which} scored differently on any sample.")], view.title)]

    # Each pair's strongest come first, so that a page that must drop the end is fair to all pairs.
    chosen = pd.concat([table for table, _ in found]).sort_index(kind="stable")
    left, right = (samples.records(view.rows, chosen[side]) for side in ("row_a", "row_b"))
    entries = [_entry(view, *each) for each in zip(chosen.itertuples(), left, right, strict=True)]
    caption = f"Questions on which {which} scored differently under some seed, each pair's widest gaps first."
    if samples.has_responses(view.rows):
        caption += " Open one to read both responses; `analyze.py show` prints the other seeds and questions."
    else:
        caption += " The source holds no responses."
    return [Section("Disagreements", [Entries("disagreements", entries, caption, total)], view.title)]


def _disagreements(view: View, a: str, b: str, most: int) -> tuple[pd.DataFrame, int]:
    """The widest gaps, each with the rows of one sample that shows it, and how many gaps there are."""
    grid = view.main.grid
    pair = grid.pair(a, b)
    gap = pair.summary.mean
    size = per_question(np.abs(pair.difference), pair.starts).mean
    differing = np.flatnonzero(size > 1e-9)
    questions = differing[np.lexsort((-size[differing], -np.abs(gap[differing]).round(9)))][:most]

    ends = np.append(grid.starts[1:], len(grid.question))
    cells = np.empty((2, len(questions)), int)
    for at, question in enumerate(questions):
        start, sign = grid.starts[question], 1 if gap[question] >= 0 else -1
        x, y = (sign * grid.scores[model][start : ends[question]] for model in (a, b))
        widest = np.nanargmax(x - y) if pair.seeded else [np.nanargmax(x), np.nanargmin(y)]
        cells[:, at] = start + np.array(widest)
    table: dict[str, object] = {"a": a, "b": b}
    for side, model, cell, summary in zip("ab", (a, b), cells, (pair.summary_a, pair.summary_b), strict=True):
        table[f"row_{side}"] = grid.values("position", model)[cell].astype(int)
        table[f"mean_{side}"] = summary.mean[questions]
    return pd.DataFrame(table), len(differing)


def _entry(view: View, row: pd.Series, left: dict, right: dict) -> Entry:
    tags = {"Pair": f"{row.a} and {row.b}"}
    lead = view.main.grid.sign * (row.mean_a - row.mean_b)
    tags["Ahead"] = row.a if lead > 0 else row.b if lead < 0 else "neither"
    score = "{:.0%}".format if view.units.percent else view.units.score
    summary = f"{row.a} {score(row.mean_a)} · {row.b} {score(row.mean_b)}"
    return samples.entry([left, right], summary, tags)
