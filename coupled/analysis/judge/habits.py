"""How far the judge can be trusted: its missing verdicts, and its liking for a place and for length."""

from typing import Any

import numpy as np
import pandas as pd

from coupled.analysis.judge.battles import settings
from coupled.analysis.judge.protocol import MISSING, SHARES
from coupled.stats.intervals import DIFFERENCE, mean_interval


def judge_habits(battles: pd.DataFrame, level: float = 0.95) -> pd.DataFrame:
    """A row for each setting. Ties between identical responses are left out, as no judge saw them.

    `first`, `second` and `tie` are shares of the verdicts, and `p_position` tests first against second.
    `inconsistent` is the share of pairs whose verdict changed with the order. `longer` is the share that
    the longer response won, of the verdicts with a winner between responses of different lengths.
    """
    records = []
    for setting, part in settings(battles):
        judge = part["judge"].iloc[0] if "judge" in part else None
        asked = part[part["outcome"] != "identical"]
        given = asked[asked["outcome"].isin(list(SHARES))]
        given = given.assign(question=pd.factorize(given["question_id"])[0])
        counts = {"judge": judge, "verdicts": len(given), "missing": len(asked) - len(given)}
        causes = {cause: int((asked["outcome"] == cause).sum()) for cause in MISSING}
        records.append(setting | counts | causes | _position(given, level) | _length(given, level))
    return pd.DataFrame(records)


def _position(given: pd.DataFrame, level: float) -> dict[str, Any]:
    share = given["outcome"].map(SHARES).astype(float)
    first = mean_interval(share == 1, clusters=given["question"], level=level)
    lean = mean_interval(2 * share - 1, DIFFERENCE, clusters=given["question"], level=level)
    total = (share + given["swapped"].map(SHARES).astype(float)).dropna()
    return {
        "first": first.mean,
        "first_low": first.low,
        "first_high": first.high,
        "second": (share == 0).mean(),
        "tie": (share == 0.5).mean(),
        "p_position": lean.p,
        "inconsistent": (total != 1).mean(),
    }


def _length(given: pd.DataFrame, level: float) -> dict[str, Any]:
    if "first_length" not in given:
        return dict.fromkeys(("longer", "longer_low", "longer_high"), np.nan)
    lead = given["first_length"] - given["second_length"]
    telling = given["share"].isin([0, 1]) & (lead.abs() > 0)  # both orders, or position would leak in
    won = (lead > 0) == (given["share"] == 1)
    found = mean_interval(won[telling], clusters=given.loc[telling, "question"], level=level)
    return {"longer": found.mean, "longer_low": found.low, "longer_high": found.high}
