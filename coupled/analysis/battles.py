"""Battles on the command line, for `rank`, `report` and `judge`: their files, and their tables."""

import argparse
from typing import TYPE_CHECKING

from coupled.analysis import options, tables
from coupled.analysis.terminal import print_table, print_text
from coupled.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

MOST_PAIRS = 30  # more would scroll the ranking out of sight


def add_verdict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--verdict",
        metavar="COLUMN",
        help="in a table of battles, the column that says who won (default: winner)",
    )


def read_battle_files(args: argparse.Namespace) -> "pd.DataFrame | None":
    """The battles of the sources, or None if these are not tables of battles."""
    import pandas as pd

    from coupled.results.battle_files import read_battles

    found = {source: read_battles(source, args.verdict, options.filters(args)) for source in args.sources}
    others = [source for source, battles in found.items() if battles is None]
    if len(others) == len(found):
        return None
    if others:
        raise UserError(
            f"{others[0]} is no table of battles, and another source is. Give them one at a time."
        )
    return pd.concat(found.values(), ignore_index=True)


def print_battles(frame: "pd.DataFrame", verdict: str | None = None, level: float = 0.95) -> None:
    import pandas as pd

    from coupled.findings import battles_words as words
    from coupled.findings.battles import battles_of, pair_rates, rank_battles
    from coupled.findings.battles_judge import judge_habits
    from coupled.findings.battles_modes import tie_rise, win_rate_changes

    battles = battles_of(frame, verdict)
    habits = dict(tables.blocks(judge_habits(battles, level)))
    few = len(battles[["first", "second"]].drop_duplicates()) <= 2 * MOST_PAIRS
    pairs = dict(tables.blocks(pair_rates(battles, level) if few else pd.DataFrame()))
    for title, block in tables.blocks(rank_battles(battles, level=level)):
        tables.print_block(title.replace(", unknown", ""))
        print_table(words.ranking_table(block, level))
        if title in pairs:
            print_text()
            print_table(words.pair_table(pairs[title]))
        if title in habits:
            print_text("\n" + "\n".join(words.judge_sentences(habits[title].iloc[0])))
    print_text(
        f"\nA tie is a win for nobody in a win rate, and half a win in a rating. {words.ranks_hold(level)}"
    )

    changes = win_rate_changes(battles, level)
    ties = dict(tables.blocks(tie_rise(battles, level).assign(mode="coupled minus independent")))
    for title, block in tables.blocks(changes.assign(mode="coupled minus independent")):
        tables.print_block(title)
        print_table(words.change_table(block if few else block[block["b"].isna()], level))
        print_text(f"\n{words.tie_sentence(ties[title].iloc[0])}\n{words.DIFFERENT_QUANTITIES}")
