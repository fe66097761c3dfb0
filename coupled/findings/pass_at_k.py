"""Turn each question's samples into one pass@k score, which is then compared or ranked like any other."""

import numpy as np
import pandas as pd

from coupled.errors import UserError
from coupled.results.rows import SETTING, normalize
from coupled.stats.pass_at_k import pass_at_k

_OF_THE_QUESTION = ("subject", "group", "place", "dtype")


def pass_at_rows(rows: pd.DataFrame, k: int) -> pd.DataFrame:
    """One row per setting, model and question, with no seed."""
    if k < 1:
        raise UserError(f"pass@k needs a k of 1 or more, not {k}.")
    rows = normalize(rows)
    rows = rows[rows["score"].notna()]
    if not rows["score"].isin([0, 1]).all():
        raise UserError("pass@k needs scores of 0 or 1. Keep the rows that have them, with --where.")
    questions = rows.groupby([*SETTING, "model", "question_id"], observed=True, dropna=False)
    kept = {name: (name, "first") for name in _OF_THE_QUESTION if name in rows}
    table = questions.agg(samples=("score", "size"), right=("score", "sum"), **kept).reset_index()
    samples, right = table.pop("samples").to_numpy(), table.pop("right").to_numpy(dtype=float)
    if np.any(samples < k):
        short = table.iloc[samples.argmin()]
        raise UserError(
            f"pass@{k} needs {k} samples of each question, but {short['model']} has {samples.min()} of one "
            f"on {short['dataset']} ({short['mode']}). Lower k, run more seeds, or leave it out with --where."
        )
    return table.assign(score=pass_at_k(samples, right, k))
