"""How battles differ between coupled and independent generation.

The two modes give each model the same responses on average, but pair them differently, so their win
rates are different quantities. The tests here are of that difference, paired by question.
"""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from coupled.analysis.judge.battle_tables import BUT_MODE
from coupled.analysis.judge.battles import from_both_sides, settings
from coupled.records.mode import SAMPLED, Mode
from coupled.stats.intervals import DIFFERENCE, mean_interval
from coupled.stats.multiple import holm


def win_rate_changes(battles: pd.DataFrame, level: float = 0.95) -> pd.DataFrame:
    """Coupled minus independent: each model's average win rate (`b` is null), then each pair's.

    Holm's correction is taken over the averages, and over the pairs. Empty without both modes.
    """
    tables = []
    for setting, rates in _in_both_modes(battles, "win"):
        rivals = rates.index.to_frame(index=False).groupby("a")["b"].nunique()
        by_question = rates.groupby(["a", "question_id"])
        averages = by_question.mean()[by_question.size().eq(rivals, level="a")]  # where it met them all
        families = [
            [{"a": a, "b": None} | _change(own, level) for a, own in averages.groupby("a")],
            [{"a": a, "b": b} | _change(own, level) for (a, b), own in rates.groupby(["a", "b"])],
        ]
        for family in filter(None, families):
            table = pd.DataFrame([setting | record for record in family])
            tables.append(table.assign(p_adjusted=holm(table["p"])))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def tie_rise(battles: pd.DataFrame, level: float = 0.95) -> pd.DataFrame:
    """Coupled minus independent, for the share of ties over all pairs. Empty without both modes."""
    found = _in_both_modes(battles, "tie")
    return pd.DataFrame([key | _change(rates.groupby("question_id").mean(), level) for key, rates in found])


def _in_both_modes(battles: pd.DataFrame, event: str) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """The event's rate in each mode, for each pair and question that both modes have."""
    for setting, part in settings(from_both_sides(battles[battles["mode"].isin(SAMPLED)]), BUT_MODE):
        rates = part.groupby(["a", "b", "question_id", "mode"])[event].mean().unstack("mode")
        rates = rates.reindex(columns=list(map(str, SAMPLED))).dropna()
        if len(rates):
            yield setting, rates


def _change(rates: pd.DataFrame, level: float) -> dict[str, Any]:
    found = mean_interval(rates[Mode.COUPLED] - rates[Mode.INDEPENDENT], DIFFERENCE, level=level)
    change = {"diff": found.mean, "ci_low": found.low, "ci_high": found.high, "p": found.p}
    return {"questions": found.units, **rates.mean().to_dict(), **change}
