"""Findings as tables that fit a terminal: one block per setting, with intervals in one column."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from coupled.display.terminal import print_table, print_text

if TYPE_CHECKING:
    import pandas as pd

_SHARES = ("unparsed", "truncated", "no_option", "timed_out")


def setting_columns(table: "pd.DataFrame") -> list[str]:
    """The dataset and the mode, and the format and the sampling if a dataset has several."""
    counts = table.groupby(["dataset", "mode"])[["format", "sampling"]].nunique().max()
    return ["dataset", "mode", *counts.index[counts > 1]]


def blocks(table: "pd.DataFrame") -> Iterator[tuple[str, "pd.DataFrame"]]:
    """Each setting's title and rows."""
    for setting, block in table.groupby(setting_columns(table), sort=False):
        lower = "lower_is_better" in block and block["lower_is_better"].all()
        yield ", ".join(map(str, setting)) + (" (lower is better)" if lower else ""), block


def split_columns(table: "pd.DataFrame", first: str) -> list[str]:
    """The columns of `--by`, which stand between the setting and the column `first`."""
    return [name for name in table.columns[: table.columns.get_loc(first)] if name not in table.columns[:4]]


def interval(low: "pd.Series", high: "pd.Series", style: str = ".4f") -> list[str | None]:
    return [
        None if start != start else f"{start:{style}} to {end:{style}}"
        for start, end in zip(low.astype(float), high.astype(float), strict=True)
    ]


def styled(values: "pd.Series", style: str) -> list[str | None]:
    return [None if value != value else f"{value:{style}}" for value in values.astype(float)]


def print_scores(block: "pd.DataFrame", level: float) -> None:
    """Rows of `scores` or of `rank`. A column with nothing in it is left out."""
    shown = block[[*split_columns(block, "model"), "model"]].copy()
    if "rank_low" in block:
        ranks = zip(block["rank_low"], block["rank_high"], strict=True)
        shown["rank"] = [f"{low}" if low == high else f"{low}-{high}" for low, high in ranks]
    shown["score"] = block["score"]
    shown[f"{level * 100:g}% interval"] = interval(block["ci_low"], block["ci_high"])
    for name in block.columns.intersection(["questions", "clusters", "samples"]):
        shown[name] = block[name]
    for name in _SHARES:
        shown[name] = styled(block[name], ".1%")
    shown["tokens"] = styled(block["tokens"], ".1f")
    print_table(shown.dropna(axis="columns", how="all"))


def print_block(title: str) -> None:
    print_text(f"\n== {title} ==")
