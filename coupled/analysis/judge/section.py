"""The report's part on judged, open-ended prompts: win rates, rankings, modes and the judge."""

import pandas as pd

from coupled.analysis.judge import figure as figures
from coupled.analysis.judge import sentences as words
from coupled.analysis.judge.battle_list import judged_pairs
from coupled.analysis.judge.battle_tables import BUT_MODE
from coupled.analysis.judge.battles import battles_of, pair_rates, rank_battles
from coupled.analysis.judge.habits import judge_habits
from coupled.analysis.judge.modes import tie_rise, win_rate_changes
from coupled.display.blocks import Block, Caution, Figure, Heading, Section, Table, Text


def build(judged: pd.DataFrame, verdict: str | None = None, level: float = 0.95) -> list[Section]:
    """From the first result of `findings.battles.split_judged`."""
    parts = list(battles_of(judged, verdict).groupby(BUT_MODE))
    sections = []
    for (dataset, *setting), battles in parts:
        several = sum(key[0] == dataset for key, _ in parts) > 1
        part = ", ".join([dataset, *setting]) if several else dataset
        habits = judge_habits(battles, level)
        blocks = {
            "Win rates": _win_rates(battles, habits, level),
            "Coupled against independent": _modes(battles, level),
            "The judge": _judge(habits),
            "Judged pairs": judged_pairs(battles),
        }
        sections += [Section(title, own, part) for title, own in blocks.items() if own]
    return sections


def _win_rates(battles: pd.DataFrame, habits: pd.DataFrame, level: float) -> list[Block]:
    if battles["share"].isna().all():
        return [Text("No battle has a verdict, so the models cannot be ranked.", lead=True)]
    ranking, pairs = rank_battles(battles, level=level), pair_rates(battles, level)
    modes = dict(list(ranking.groupby("mode")))
    blocks: list[Block] = [Text(" ".join(_leader(own, mode) for mode, own in modes.items()), lead=True)]
    if warning := words.position_warning(habits):
        blocks.append(Caution(warning))
    if {"coupled", "independent"} <= set(modes):
        blocks.append(Caution(words.DIFFERENT_QUANTITIES))
    bars = (
        "Each model's share of battles won, averaged over its rivals; a tie is a win for nobody. "
        f"Lines are {level * 100:g}% intervals over questions."
    )
    ratings = "A rating is the log of the Bradley-Terry strength, in which a tie is half a win."
    blocks += [
        Figure("win-rates", figures.win_rate_bars(ranking), bars),
        Table(
            "battle-ranking",
            _side_by_side(modes, level),
            f"{words.ranks_hold(level)} {ratings}",
            data=ranking,
        ),
    ]
    for mode, own in modes.items() if len(modes) > 1 else ():
        caption = f"The ranking{_under(mode)}, with the intervals of its win rates and ratings."
        blocks.append(
            Table(f"ranking-{mode}", words.ranking_table(own, level), caption, data=own, folded=True)
        )
    for mode, own in pairs.groupby("mode"):
        caption = f"Wins, ties and losses of each pair{_under(mode)}."
        blocks.append(Table(f"pairs-{mode}", words.pair_table(own), caption, data=own, folded=len(own) > 12))
    return blocks


def _leader(ranking: pd.DataFrame, mode: str) -> str:
    top, rivals = ranking.iloc[0], int((ranking["rank_low"].iloc[1:] == 1).sum())
    if pd.isna(top["rating"]):
        return f"The models{_under(mode)} fall into groups that never met, and cannot be ranked."
    doubt = (
        f"{rivals} other model{'s' * (rivals > 1)} could be first"
        if rivals
        else "no other model could be first"
    )
    by_rating = top["ranked_by"] == "rating"
    best = ranking["rating" if by_rating else "score"]
    if (level_with := int((best.iloc[0] - best < 1e-9).sum())) > 1:
        return f"{level_with} models are level at the top{_under(mode)}."
    figure = (
        f"with a rating of {top['rating']:+z.2f}" if by_rating else f"winning {top['score']:.1%} on average"
    )
    return f"{top['model']} leads{_under(mode)}, {figure}; {doubt}."


def _under(mode: str) -> str:
    return "" if mode == "unknown" else f" in {mode} mode"


def _side_by_side(modes: dict[str, pd.DataFrame], level: float) -> pd.DataFrame:
    if len(modes) == 1:
        return words.ranking_table(next(iter(modes.values())), level)
    columns = []
    for mode, ranking in modes.items():
        table = words.ranking_table(ranking, level)[["model", "rank", "win rate", "rating"]]
        columns.append(table.rename(columns=lambda name, mode=mode: f"{mode} {name}".removesuffix(" model")))
    return pd.concat(columns, axis=1)


def _modes(battles: pd.DataFrame, level: float) -> list[Block]:
    changes = win_rate_changes(battles, level)
    if changes.empty:
        return []
    averages, pairs = changes[changes["b"].isna()], changes[changes["b"].notna()]
    differ = (pairs["p_adjusted"] < 1 - level).sum()
    finding = f"{differ} of the {len(pairs)} pairwise win rates differ between the modes by more than chance."
    method = (
        "Coupled minus independent, with p-values corrected for the rows of the table. Each question that "
        "both modes have counts once, so with missing verdicts these rates differ a little from those above."
    )
    return [
        Text(f"{words.tie_sentence(tie_rise(battles, level).iloc[0])} {finding}", lead=True),
        Table("average-changes", words.change_table(averages, level), method, data=averages),
        Table(
            "pair-changes",
            words.change_table(pairs, level),
            "The same for each pair.",
            data=pairs,
            folded=len(pairs) > 12,
        ),
    ]


def _judge(habits: pd.DataFrame) -> list[Block]:
    blocks: list[Block] = []
    for _, own in habits.iterrows():
        blocks += [Heading(own["mode"].capitalize())] * (len(habits) > 1)
        blocks.append(Text(" ".join(words.judge_sentences(own))))
    return blocks
