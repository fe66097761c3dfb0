"""Battles on the command line, for `rank`, `report` and `judge`: their files, and their tables."""

import argparse
from typing import TYPE_CHECKING

from coupled.cli.analyze import options, tables
from coupled.display.terminal import print_table, print_text
from coupled.records.errors import UserError, note

if TYPE_CHECKING:
    import pandas as pd

MOST_MODELS = 6  # the pairs of more would scroll the ranking out of sight


def add_verdict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--verdict",
        metavar="COLUMN",
        help="in a table of battles, the column that says who won (default: winner)",
    )


def read_battle_files(args: argparse.Namespace) -> "pd.DataFrame | None":
    """The battles of the sources, or None if these are not tables of battles."""
    import pandas as pd

    from coupled.analysis.judge.battle_files import read_battles

    found = {source: read_battles(source, args.verdict, options.filters(args)) for source in args.sources}
    others = [source for source, battles in found.items() if battles is None]
    if len(others) == len(found):
        if args.verdict:
            raise UserError(
                f"--verdict needs a table of battles, with columns model_a and model_b. {others[0]} is none."
            )
        return None
    if others:
        raise UserError(
            f"{others[0]} is no table of battles, and another source is. Give them one at a time."
        )
    datasets = [name for own in found.values() if own is not None for name in own["dataset"].unique()]
    for name in sorted({name for name in datasets if datasets.count(name) > 1}):
        note(f"Several files hold the dataset {name}, and their battles were pooled.")
    return pd.concat(found.values(), ignore_index=True)


def print_battles(frame: "pd.DataFrame", verdict: str | None = None, level: float = 0.95) -> None:
    from coupled.analysis.judge import sentences as words
    from coupled.analysis.judge.battle_tables import BUT_MODE, SETTING
    from coupled.analysis.judge.battles import battles_of, pair_rates, rank_battles
    from coupled.analysis.judge.habits import judge_habits
    from coupled.analysis.judge.modes import tie_rise, win_rate_changes

    battles = battles_of(frame, verdict)
    named = tables.setting_columns(battles)

    def print_title(setting: dict[str, str]) -> None:
        tables.print_block(", ".join(setting[name] for name in named if setting[name] != "unknown"))

    for _, part in battles.groupby(SETTING):
        found = judge_habits(part, level)
        if warning := words.position_warning(found):
            note(warning)
        habits = found.iloc[0]
        print_title(habits.to_dict())
        if len(counted := part.dropna(subset="share")):
            ranking = rank_battles(counted, level=level)
            print_table(words.ranking_table(ranking, level))
            if len(ranking) <= MOST_MODELS:
                print_text()
                print_table(words.pair_table(pair_rates(counted, level)))
        else:
            print_text("No battle has a verdict, so the models cannot be ranked.")
        print_text("\n" + "\n".join(words.judge_sentences(habits)))
    print_text("\nA tie is a win for nobody in a win rate, and half a win in a rating.")
    print_text(words.ranks_hold(level))

    for _, part in battles.groupby(BUT_MODE):
        if (changes := win_rate_changes(part, level)).empty:
            continue
        print_title({**changes.iloc[0], "mode": "coupled minus independent"})
        few = changes["a"].nunique() <= MOST_MODELS
        print_table(words.change_table(changes if few else changes[changes["b"].isna()], level))
        print_text(f"\n{words.tie_sentence(tie_rise(part, level).iloc[0])}\n{words.DIFFERENT_QUANTITIES}")
