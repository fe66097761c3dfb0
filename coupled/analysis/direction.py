"""Which way a score points. Scores and differences never change sign; ranks and verdicts follow it."""

from typing import Any

import numpy as np
import pandas as pd

from coupled.records.errors import UserError, note
from coupled.records.wording import listing
from coupled.store.rows import SETTING, row_keys

COLUMN = "lower_is_better"


def directed(rows: pd.DataFrame, lower_is_better: bool) -> pd.DataFrame:
    """The rows as they are, or with every score marked as better when lower."""
    if not (lower_is_better and isinstance(rows, pd.DataFrame)):  # `normalize` refuses anything else
        return rows
    if "score" not in rows or rows["score"].isna().all():
        raise UserError("--lower-is-better applies to scores, and these results have none. Leave it out.")
    if COLUMN in rows and "dataset" in rows and (higher := rows[COLUMN] == 0).any():
        names = listing(rows["dataset"][higher].unique())
        note(f"Lower is taken as better on {names}, as asked, though the source says that higher is.")
    return rows.assign(**{COLUMN: 1.0})


def signs(rows: pd.DataFrame) -> np.ndarray:
    """For each normalized row +1, or -1 if lower is better. What any row says holds for its whole setting."""
    if COLUMN not in rows:
        return np.ones(len(rows), np.int8)
    stated = rows[COLUMN]
    if (odd := stated.notna() & ~stated.isin((0, 1))).any():
        raise UserError(f"The column {COLUMN} has {stated[odd].iloc[0]:g}. It must be 1, 0 or empty.")
    setting = row_keys(rows, SETTING)
    lower = np.isin(setting, setting[stated == 1])
    if (against := lower & (stated == 0)).any():
        high, low = rows[against].iloc[0], rows[(setting == setting[against][0]) & (stated == 1)].iloc[0]
        key = "subject" if low["model"] == high["model"] and low["subject"] != high["subject"] else "model"
        raise UserError(
            f"On {low['dataset']}, the results say that lower is better for {low[key]}, but higher for "
            f"{high[key]}. If these are different metrics, choose one with --where {key}=...; if not, mend "
            "the source that is wrong."
        )
    return np.where(lower, np.int8(-1), np.int8(1))


def gain(diff: Any, lower_is_better: Any) -> Any:
    """By how much a is better than b, given a minus b. Takes numbers or columns."""
    return diff * (1 - 2 * lower_is_better)
