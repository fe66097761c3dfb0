"""Which way a score points. Scores and differences never change sign; ranks and verdicts follow it."""

import numpy as np
import pandas as pd

from coupled.errors import UserError, note
from coupled.results.rows import SETTING, row_keys
from coupled.results.wording import listing

COLUMN = "lower_is_better"


def directed(rows: pd.DataFrame, lower_is_better: bool) -> pd.DataFrame:
    """The rows as they are, or with every score marked as better when lower."""
    if not lower_is_better:
        return rows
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
        row = rows[against].iloc[0]
        other = rows["model"][(setting == setting[against][0]) & (stated == 1)].iloc[0]
        raise UserError(
            f"On {row['dataset']}, the results say that lower is better for {other}, but higher for "
            f"{row['model']}. Check that both give the same metric, and then mend the source that is wrong, "
            "or give --lower-is-better."
        )
    return np.where(lower, -1, 1).astype(np.int8)
