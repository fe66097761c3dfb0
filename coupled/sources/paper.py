"""The `results.csv` of arXiv 2502.01754: a column `Noise`, one per model, and ten rows per question."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from coupled.files.cell_numbers import to_numbers
from coupled.files.table_io import find_column
from coupled.records.errors import UserError, note
from coupled.records.mode import SAMPLED
from coupled.sources.pooling import is_setting

SEEDS = 10
_DATASET = re.compile(r"(?<![a-z])(mmlu|gsm8k|human[-_ ]?eval)(?![a-z])")


def is_paper_table(frame: pd.DataFrame) -> bool:
    return find_column(frame, "noise") is not None and find_column(frame, "score") is None


def to_rows(frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The file has no ids, so a question is known by its place within its mode."""
    noise, subject = find_column(frame, "noise"), find_column(frame, "subject")
    mode = frame[noise].astype("str").str.strip().str.lower()
    if (odd := ~mode.isin(SAMPLED)).any():
        cell = frame[noise][odd].iloc[0]
        raise UserError(f"{path}: the column {noise} has {cell!r}. It must be Coupled or Independent.")
    counts = mode.value_counts()
    if (counts % SEEDS).any():
        sizes = " and ".join(f"{count} {name}" for name, count in counts.items())
        raise UserError(
            f"{path} has {sizes} rows. In the paper's layout each question takes {SEEDS} rows of a mode, so "
            "some are missing or extra. For other data, use the columns model, question_id, seed and score."
        )
    place, seed = np.divmod(mode.groupby(mode).cumcount().to_numpy(), SEEDS)
    rows = pd.DataFrame({"dataset": _dataset(path), "mode": mode, "question_id": place, "seed": seed})
    if subject is not None:
        rows["subject"] = frame[subject].astype("str").str.strip()
        if (rows.groupby("question_id")["subject"].nunique() > 1).any():
            raise UserError(
                f"{path}: the {subject} changes among the rows of one question. Each question must take "
                f"{SEEDS} consecutive rows, in the same order in both modes; was the file sorted?"
            )
    models = [c for c in frame if c not in (noise, subject) and not re.fullmatch(r"\s*|Unnamed: \d+", c)]
    if remarks := [name for name in models if not any(map(_is_score, frame[name].unique()[:20]))]:
        note(f"{path}: left out as no model, having no True or False: {', '.join(remarks)}.")
        models = [name for name in models if name not in remarks]
    if settings := [name for name in models if is_setting(name)]:
        note(f"{path}: {settings[0]!r} is read as a model. If it is a setting, split the file by it.")
    if not models:
        raise UserError(f"{path} has the column {noise}, but no column of True and False for any model.")
    return pd.concat([rows.assign(model=name.strip(), score=_scores(frame[name], path)) for name in models])


def _is_score(cell: object) -> bool:
    try:
        return bool(to_numbers(pd.Series([cell]), "").notna().all())
    except UserError:
        return False


def _scores(column: pd.Series, path: Path) -> pd.Series:
    scores = to_numbers(column, f"{path}, column {column.name!r}")
    if (odd := scores.notna() & ~scores.between(0, 1)).any():
        raise UserError(
            f"{path}: the column {column.name!r} has {column[odd].iloc[0]!r}. In the paper's layout each "
            "column but Noise and Subject is a model, with True or False. Remove any other."
        )
    return scores


def _dataset(path: Path) -> str:
    """One of the paper's benchmarks, if the file's name or one of its two folders says so."""
    for name in reversed(path.absolute().parts[-3:]):
        if found := _DATASET.search(name.lower()):
            return re.sub(r"[-_ ]", "", found[0])
    return "default"
