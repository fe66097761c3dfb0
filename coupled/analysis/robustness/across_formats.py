"""Whether results survive a change of prompt format: the tables, and what each of them says."""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from coupled.analysis.robustness.format_effects import model_effects, size_trend
from coupled.analysis.robustness.format_grid import BUT_FORMAT, FormatGrid, format_grids
from coupled.analysis.robustness.format_questions import steady_groups, steady_questions
from coupled.analysis.robustness.format_ranks import format_ranks, swaps
from coupled.records.errors import note
from coupled.records.mode import SAMPLED
from coupled.stats.intervals import check_level
from coupled.stats.multiple import holm

Tables = dict[str, pd.DataFrame]

TABLES = (
    "spread",
    "size",
    "enumerators",
    "axes",
    "groups",
    "swaps",
    "ranks",
    "values",
    "formats",
    "questions",
)


def robustness(rows: pd.DataFrame, level: float = 0.95) -> Tables:
    """The `TABLES` that the rows allow, each led by the setting. None if no model met two formats."""
    check_level(level)
    parts: dict[str, list[pd.DataFrame]] = defaultdict(list)
    for grid in format_grids(rows):
        for name, table in _tables(grid, level):
            if len(table):
                parts[name].append(pd.concat([pd.DataFrame(grid.setting, index=table.index), table], axis=1))
    tables = {name: pd.concat(parts[name], ignore_index=True) for name in TABLES if name in parts}
    if "axes" in tables:
        # One family for the whole study: with enough models and datasets, some axis always looks guilty.
        axes = tables["axes"].assign(p_adjusted=holm(tables["axes"]["p"]))
        axes["named"] = axes["p_adjusted"] < 1 - level
        order = [*(key for key in BUT_FORMAT if key in axes), "model", "named", "spread"]
        ascending = [key not in ("named", "spread") for key in order]
        tables["axes"] = axes.sort_values(order, ascending=ascending, ignore_index=True)
    return tables


def by_setting(tables: Tables) -> Iterator[tuple[dict[str, str], Tables]]:
    """Each setting with its own rows of the tables, less the setting's columns."""
    keys = [key for key in BUT_FORMAT if key in tables["spread"]]
    for setting in tables["spread"][keys].drop_duplicates().to_dict("records"):
        own = {name: table[(table[keys] == pd.Series(setting)).all(axis=1)] for name, table in tables.items()}
        yield setting, {name: table.drop(columns=keys) for name, table in own.items() if len(table)}


def _tables(grid: FormatGrid, level: float) -> Iterator[tuple[str, pd.DataFrame]]:
    for model in grid.covered:
        for name, records in model_effects(grid, model, level):
            yield name, pd.DataFrame([{"model": grid.name(model)} | record for record in records])
    questions = steady_questions(grid)
    yield "questions", questions
    yield "groups", pd.DataFrame(steady_groups(grid, questions, level))
    yield "size", pd.DataFrame(size_trend(grid, level))
    yield "swaps", pd.DataFrame(swaps(grid, level))
    yield "ranks", pd.DataFrame(format_ranks(grid, level))
    if grid.setting.get("mode") in SAMPLED and grid.seeds < 10:
        note(
            f"With {grid.seeds} seed(s) a format, an answer may change by the luck of sampling, which lowers "
            "`agreement` and `kept`. More seeds, mode=exact or mode=greedy leave only the format's part."
        )
