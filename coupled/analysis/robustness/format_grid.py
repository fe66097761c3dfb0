"""Rows as arrays of questions by prompt formats, one grid for each dataset, mode and sampling setting."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from coupled.analysis.copies import unquantized
from coupled.analysis.direction import signs
from coupled.analysis.meanings import graded_as_free_text
from coupled.records.errors import MODELS, UserError, note
from coupled.records.mode import Mode
from coupled.records.wording import listing
from coupled.sources.pooling import check_settings
from coupled.stats.spread import FEWEST_QUESTIONS
from coupled.store.rows import SETTING, row_keys

BUT_FORMAT = [key for key in SETTING if key != "format"]  # what the formats of one grid share
AXIS = "prompt."
MOST_CELLS = 60_000_000
UNPARSED, ABSENT = -1, -2  # in `FormatGrid.answers`


@dataclass(frozen=True)
class FormatGrid:
    setting: dict[str, str]
    models: pd.DataFrame  # model, base, parameters
    questions: pd.DataFrame  # question_id, subject, length, question
    formats: pd.DataFrame  # format, and a column for each axis that varies
    scores: np.ndarray  # [models, questions, formats]: the mean over seeds, or NaN
    answers: np.ndarray  # the same shape: a code for the usual answer over seeds
    seeds: int  # the usual number behind a score
    sign: int = 1  # -1 if lower is better

    @cached_property
    def covered(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """The questions and formats that are analysed, for each model that has enough of both."""
        blocks = {model: dense_part(~np.isnan(scores)) for model, scores in enumerate(self.scores)}
        return {model: block for model, block in blocks.items() if block is not None}

    def block(self, model: int) -> np.ndarray:
        return self.scores[model][np.ix_(*self.covered[model])].astype(float)

    def merit(self, scores: np.ndarray) -> np.ndarray:
        """Scores turned, if need be, so that 1 is best."""
        return scores if self.sign > 0 else 1 - scores

    def name(self, model: int) -> str:
        return self.models["model"].iloc[model]


def dense_part(known: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The questions and formats of `known` [questions, formats] that overlap enough to be compared."""
    counts = known.sum(axis=1)
    questions = np.flatnonzero(counts >= max(counts.max() / 2, 2))
    formats = np.flatnonzero(known[questions].sum(axis=0) > len(questions) / 2)
    questions = questions[known[np.ix_(questions, formats)].sum(axis=1) >= 2]
    formats = formats[known[np.ix_(questions, formats)].sum(axis=0) >= 2]
    return (questions, formats) if len(questions) >= FEWEST_QUESTIONS and len(formats) >= 2 else None


def format_grids(rows: pd.DataFrame) -> Iterator[FormatGrid]:
    """Each setting that has a model under several formats. Categorical columns are never spelt out."""
    keys = [key for key in BUT_FORMAT if key in rows]
    check_settings(rows, [*keys, "format"])
    settings = pd.factorize(row_keys(rows, keys), sort=True)[0].astype(np.int32)
    scored = rows["score"].notna().to_numpy()
    for setting in np.unique(settings[scored]):
        chosen = scored & (settings == setting)
        part = rows if chosen.all() else rows[chosen]
        if part["format"].nunique() > 1:
            grid = _grid(part, {key: part[key].iloc[0] for key in keys})
            _note_gaps(grid)
            _note_unanswered(part)
            if grid.covered:
                yield grid


def _grid(rows: pd.DataFrame, setting: dict[str, str]) -> FormatGrid:
    if not rows["score"].between(0, 1).all():
        raise UserError(
            f"`robustness` needs scores from 0 to 1, which {setting['dataset']} lacks. Rescale them."
        )
    (model, first_m), (question, first_q), (form, first_f) = (
        _codes(rows[key]) for key in ("model", "question_id", "format")
    )
    shape = (len(first_m), len(first_q), len(first_f))
    if np.prod(shape) > MOST_CELLS:
        raise UserError(
            f"{setting['dataset']} has {shape[0]:,} models, {shape[1]:,} questions and {shape[2]:,} formats, "
            "which is too many to hold. Narrow them with --where, as in subject=anatomy or model=NAME."
        )
    cells = np.ravel_multi_index((model, question, form), shape).astype(np.int32)
    counts = np.bincount(cells, minlength=np.prod(shape)).astype(np.float32)
    with np.errstate(invalid="ignore"):
        scores = np.bincount(cells, rows["score"], len(counts)).astype(np.float32) / counts
    seeds = int(np.median(counts[counts > 0]))
    answers = _usual_answers(cells, _answer_codes(rows, model, first_m), counts, rows.get("seed"))

    models = _describe(rows, first_m, ["model", "base", "parameters"])
    models["base"] = unquantized(models["base"].fillna(models["model"]))
    questions = _describe(rows, first_q, ["question_id", "subject", "question", "length"])
    questions["length"] = questions["length"].astype(float).fillna(_lengths(rows, first_q))
    axes = [name for name in rows if name.startswith(AXIS)]
    for axis in axes:
        _check_axis(rows, axis, form, first_f)
    formats = _describe(rows, first_f, ["format", *axes])
    formats = formats.loc[:, formats.astype("str").nunique(dropna=False) > 1]
    formats = formats.rename(columns=lambda name: name.removeprefix(AXIS))
    return FormatGrid(
        setting, models, questions, formats, scores.reshape(shape), answers.reshape(shape), seeds, _sign(rows)
    )


def _sign(rows: pd.DataFrame) -> int:
    sign = signs(rows)
    if sign.min() < sign.max():
        raise UserError(
            f"On {rows['dataset'].iloc[0]}, lower is better under {rows['format'].iloc[sign.argmin()]}, but "
            f"not under {rows['format'].iloc[sign.argmax()]}. Choose formats of one kind with --where."
        )
    if sign[0] < 0:
        note(f"On {rows['dataset'].iloc[0]}, lower is better.")
    return int(sign[0])


def _codes(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """A code for each row, in the order of the values, and a row that has each code."""
    codes, values = pd.factorize(column, sort=True, use_na_sentinel=False)
    examples = np.zeros(len(values), dtype=np.int64)
    examples[codes] = np.arange(len(codes))
    return codes.astype(np.int32), examples


def _describe(rows: pd.DataFrame, examples: np.ndarray, columns: list[str]) -> pd.DataFrame:
    return rows.iloc[examples].reindex(columns=columns).astype(object).reset_index(drop=True)


def _lengths(rows: pd.DataFrame, examples: np.ndarray) -> pd.Series:
    """The characters of each question with its passage and options. Missing where it has no text."""
    texts = _describe(rows, examples, ["passage", "question", "options"])
    options = [len("".join(map(str, own))) if isinstance(own, tuple) else 0 for own in texts["options"]]
    passage, question = (texts[name].astype("str").str.len() for name in ("passage", "question"))
    return question + passage.fillna(0) + options


def _check_axis(rows: pd.DataFrame, axis: str, form: np.ndarray, examples: np.ndarray) -> None:
    codes = rows[axis].astype("category").array.codes
    if (differs := codes != codes[examples][form]).any():
        raise UserError(
            f"The format {rows['format'].iloc[differs.argmax()]!r} has rows with different values of {axis}. "
            f"Give each combination of axes its own name under `format`, or drop the column {axis}."
        )


def _answer_codes(rows: pd.DataFrame, model: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """Where a model has no answers to compare, as for code, its scores stand for them."""
    codes = np.full(len(rows), UNPARSED, np.int32)
    if comparable := "answer" in rows and not graded_as_free_text(rows):
        codes[:] = pd.factorize(rows["answer"])[0]
    answered = np.bincount(model[codes >= 0], minlength=len(examples)) > 0
    scoring = np.bincount(model, rows["score"]) > 0
    if (by_score := ~answered & (scoring | (not comparable))).any():
        note(f"{rows['dataset'].iloc[0]} has no answers to compare, so equal scores count as one answer.")
        codes[:] = np.where(by_score[model], pd.factorize(rows["score"])[0], codes)
    return codes


def _usual_answers(
    cells: np.ndarray, answers: np.ndarray, counts: np.ndarray, seeds: pd.Series | None
) -> np.ndarray:
    """A tie goes to the earliest seed. Always giving it to one answer would make formats agree."""
    if counts.max() > 1:
        order = np.arange(len(cells)) if seeds is None else seeds.to_numpy()
        replies = pd.DataFrame({"cell": cells, "answer": answers, "order": order})
        tally = replies.groupby(["cell", "answer"])["order"].agg(["size", "min"]).reset_index()
        usual = tally.sort_values(["size", "min"], ascending=[False, True]).drop_duplicates("cell")
        cells, answers = usual["cell"].to_numpy(), usual["answer"].to_numpy()
    codes = np.full(len(counts), ABSENT, dtype=np.int32)
    codes[cells] = answers
    return codes


def _note_gaps(grid: FormatGrid) -> None:
    where, dropped, lacking = f"On {grid.setting['dataset']}", [], []
    for model, scores in enumerate(grid.scores):
        known, name = ~np.isnan(scores), grid.name(model)
        if model not in grid.covered:
            needed = f"{FEWEST_QUESTIONS} questions under the same two formats"
            note(f"{where}, a model needs {needed}, which left out {MODELS}.", models=[name])
            continue
        block = known[np.ix_(*grid.covered[model])]
        if left := known.sum() - block.sum():
            dropped.append(f"{left:,} for {name}")
        if not block.all():
            lacking.append(f"{1 - block.mean():.1%} for {name}")
    if dropped:
        note(
            f"{where}, left out scores whose question or format met under half the rest: {listing(dropped)}."
        )
    if lacking:
        note(f"{where}, missing scores are taken to be missing by chance: {listing(lacking)}.")


def _note_unanswered(rows: pd.DataFrame) -> None:
    """Much of a small model's spread can be a failure to answer in the form that was asked for."""
    column = "extra.no_option" if "mode" in rows and rows["mode"].iloc[0] == Mode.EXACT else "unparsed"
    if column not in rows:
        return
    shares = rows.groupby(["model", "format"])[column].mean()
    spans = shares.groupby("model").agg(["min", "max"]).itertuples()
    varied = [
        f"{low:.0%} to {high:.0%} of the time from {name}" for name, low, high in spans if high - low > 0.1
    ]
    if varied:
        note(
            f"On {rows['dataset'].iloc[0]}, depending on the format, there is no readable answer "
            f"{listing(varied)}. That counts as wrong, and so is part of the spread."
        )
