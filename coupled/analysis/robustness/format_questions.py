"""Which questions keep their answer when the prompt format changes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from coupled.analysis.robustness.format_grid import ABSENT, FormatGrid
from coupled.stats.intervals import mean_interval

DIFFICULTIES = ("hard", "middling", "easy")  # the models' mean score, in thirds of the scale
LENGTHS = ("short", "medium", "long")  # thirds of the questions


def agreement(grid: FormatGrid, model: int) -> np.ndarray:
    """[questions, formats]: the share of the other formats that give this one's answer. Unparsed is none."""
    answers = grid.answers[model][np.ix_(*grid.covered[model])]
    own = np.arange(len(answers))[:, None] * (int(answers.max()) + 1) + answers
    clusters = pd.factorize(np.where(answers >= 0, own, -1).ravel())[0]
    alike = np.where(answers >= 0, np.bincount(clusters)[clusters].reshape(answers.shape) - 1, 0)
    known = answers != ABSENT
    return np.where(known, alike / (known.sum(axis=1, keepdims=True) - 1), np.nan)


def steady_questions(grid: FormatGrid) -> pd.DataFrame:
    """A row for each model and question, with the chance that two formats give the same answer."""
    tables = []
    for model, (questions, _) in grid.covered.items():
        scores, agree = grid.block(model), np.nanmean(agreement(grid, model), axis=1)
        columns = {"score": np.nanmean(scores, axis=1), "agreement": agree, "kept": agree == 1}
        tables.append(grid.questions.iloc[questions].assign(model=grid.name(model), **columns))
    table = pd.concat(tables, ignore_index=True)
    return table[["model", "question_id", "subject", "length", "score", "agreement", "kept", "question"]]


def steady_groups(grid: FormatGrid, questions: pd.DataFrame, level: float) -> list[dict]:
    """`steady_questions` of one grid by subject, length and difficulty, after a row for all of them."""
    records = []
    for by, labels in _groupings(grid, questions):
        for (model, group), part in questions.groupby([questions["model"], labels]):
            found = mean_interval(part["agreement"], level=level)
            about = {"model": model, "by": by, "group": group, "questions": len(part)}
            steadiness = {"kept": part["kept"].mean(), "agreement": found.mean}
            records.append(about | steadiness | {"ci_low": found.low, "ci_high": found.high})
    return records


def _groupings(grid: FormatGrid, questions: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    yield "all", pd.Series("all", index=questions.index)
    ease = pd.Series(grid.merit(questions.groupby("question_id")["score"].transform("mean").to_numpy()))
    yield "difficulty", pd.cut(ease, [-np.inf, 1 / 3 - 1e-6, 2 / 3 + 1e-6, np.inf], labels=DIFFICULTIES)
    if questions["length"].nunique() > 2:
        yield "length", pd.cut(questions["length"].rank(pct=True), [0, 1 / 3, 2 / 3, 1], labels=LENGTHS)
    if questions["subject"].nunique() > 1:
        yield "subject", questions["subject"]
