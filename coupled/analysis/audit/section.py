"""What an audit shows, for the page and the terminal: the flags, the suspects, and corrected scores."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from coupled.analysis.audit.data_map import data_map, question_list
from coupled.analysis.audit.flags import (
    FEWEST_SEEDS,
    MAX_CORRECT,
    MIN_CONSISTENCY,
    audit,
    cautions,
    checkable,
    flagged_shares,
)
from coupled.analysis.audit.suspects import suspects
from coupled.analysis.entries import varied
from coupled.display.blocks import Block, Caution, Heading, Section, Table, Text
from coupled.display.tabulate import Numbers, tabulate
from coupled.display.units import percent, rank_range, share
from coupled.store.rows import SETTING

MOST_PRINTED = 20  # suspects on a terminal


def build(rows: pd.DataFrame, level: float = 0.95) -> list[Section]:
    """For the main report: the datasets that have answers, scores and enough seeds to be audited."""
    rows = checkable(rows)
    return sections(audit(rows, level=level), rows) if len(rows) else []


def sections(
    table: pd.DataFrame,
    rows: pd.DataFrame,
    max_correct: float = MAX_CORRECT,
    min_consistency: float = MIN_CONSISTENCY,
    moved: pd.DataFrame | None = None,
    page: bool = True,
) -> list[Section]:
    """A section for each dataset of the `audit` table. Without `page`, only what a terminal shows.

    `moved` is what corrections did to the scores.
    """
    found = []
    for dataset, own in table.groupby("dataset"):
        blocks = _audit(own, rows[rows["dataset"] == dataset], max_correct, min_consistency, page)
        if moved is not None:
            blocks += corrected(moved[moved["dataset"] == dataset])
        found.append(Section("Suspect labels", blocks, part=str(dataset)))
    return found


def corrected(moved: pd.DataFrame) -> Iterator[Block]:
    """A table for each setting of `corrections.movement`."""
    for setting, part in moved.groupby(list(SETTING)):
        columns = {
            **part[["model", "questions"]],
            "before": Numbers(percent, part["score_before"]),
            "after": Numbers(percent, part["score"]),
            "change": Numbers(partial(percent, sign="+"), part["change"]),
        }
        for heading, suffix in (("rank before", "_before"), ("rank after", "")):
            columns[heading] = Numbers(_place, *(part[f"rank{end}{suffix}"] for end in ("", "_low", "_high")))
        yield Heading(f"After the corrections: {', '.join(setting)}")
        yield tabulate("corrections", columns, part)


def _place(rank: int, low: int, high: int) -> str:
    """A rank, followed by the ranks that it could be."""
    return f"{rank}" if low == high else f"{rank} ({rank_range(low, high)})"


def _audit(
    table: pd.DataFrame, rows: pd.DataFrame, max_correct: float, min_consistency: float, page: bool
) -> list[Block]:
    listed = suspects(table, rows)
    checked = table["question_id"][table["checked"]].nunique()
    lead = f"{len(listed):,} of {checked:,} labels are suspect: a model steadily gives another answer."
    if listed.empty:
        lead = f"No label is suspect among {checked:,} questions."
    if not checked:
        lead = f"No question could be checked: that needs scores, answers and {FEWEST_SEEDS} sampled seeds."
    opening: list[Block] = [Text(lead, lead=True), *map(Caution, cautions(table, rows))]
    tables = [_flagged(table, max_correct, min_consistency) if checked else _means(table)]
    if len(listed):
        tables.append(_suspects(listed, page))
    points = table[table["checked"]] if checked else table.dropna(subset=["p_correct", "consistency"])
    if not page or points.empty:
        return [*opening, *tables]
    entries = question_list(points, rows, listed)
    return [*opening, data_map(points, entries, max_correct, min_consistency), *tables, entries]


def _flagged(table: pd.DataFrame, max_correct: float, min_consistency: float) -> Table:
    shares = flagged_shares(table)
    caption = (
        f"The share of questions that each model flags: those with P(correct) at most {max_correct:g} "
        f"and consistency at least {min_consistency:g}."
    )
    columns = dict(shares[[*varied(shares), "model", "questions", "seeds", "score", "flagged", "share"]])
    columns |= {name: Numbers(percent, shares[name]) for name in ("score", "share")}
    return tabulate("flagged", columns, shares, caption)


def _means(table: pd.DataFrame) -> Table:
    means = table.groupby([*varied(table), "model"])[["p_correct", "consistency"]].mean()
    return Table("audit-means", means.reset_index(), "Means over the questions.")


def _suspects(listed: pd.DataFrame, page: bool) -> Table:
    """The page lists each question in full below this table. A terminal gets its start."""
    shown = listed if page else listed.head(MOST_PRINTED)
    names = ("question_id", "gold", "models_answer", "models_agree", "models_checked")
    columns = {name.replace("_", " "): shown[name] for name in names}
    columns["mean p correct"] = Numbers(share, shown["mean_p_correct"])
    if not page:
        for name, width in (("gold", 16), ("models_answer", 16), ("question", 50)):
            columns[name.replace("_", " ")] = [_start(text, width) for text in shown[name].fillna("")]
    which = "The suspects" if len(shown) == len(listed) else f"The first {len(shown)} suspects"
    caption = f"{which} as a table. For a spreadsheet of all: analyze.py audit SOURCE --to review.csv"
    return tabulate("suspects", columns, listed, caption, folded=True)


def _start(text: str, width: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else f"{text[: width - 3]}..."
