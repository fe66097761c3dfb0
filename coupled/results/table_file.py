"""A results table from a file: one of `export`, one made by hand, or one in the paper's layout."""

import json
import unicodedata
from pathlib import Path

import pandas as pd

from coupled.errors import UserError, note
from coupled.files.tables import find_column, read_table
from coupled.results import paper
from coupled.results.rows import LABELS, NUMBERS, REQUIRED, TEXT, in_order_met, normalize, spread, to_labels

_MODES = ("coupled", "independent", "greedy", "exact")
_NAMES = ("model", "base", "question_id", "dataset", "mode", "format", "sampling", "subject", "group")
_JUDGED = ("judge", "verdict_against.", "reason_against.")


def read_table_file(path: Path, text: bool) -> pd.DataFrame:
    frame = read_table(path, expect=(*REQUIRED, "seed", "noise"))
    if frame.empty:
        raise UserError(f"{path} has no rows of results.")
    if paper.is_paper_table(frame):
        return in_order_met(normalize(paper.to_rows(frame, path)))
    found = {name: find_column(frame, name) for name in (*LABELS, *NUMBERS, *TEXT)}
    frame = frame.rename(columns={column: name for name, column in found.items() if column is not None})
    if not text:
        frame = frame.drop(columns=[name for name in frame if name in TEXT or name.startswith(_JUDGED[2])])
    try:
        rows = normalize(pd.DataFrame({name: _typed(name, column) for name, column in frame.items()}))
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    _check_spelling(rows, path)
    return rows if "run" in rows else in_order_met(rows)


def _typed(name: str, column: pd.Series) -> pd.Series:
    """Undo what a text format does to a column: lists become JSON, and a missing value an empty cell."""
    if name in ("options", "probabilities"):
        return column.astype(object).map(lambda cell: _to_tuple(cell, () if name == "options" else None))
    if name in LABELS or name == "target" or name.startswith("prompt."):
        labels = to_labels(column)
        cells = [_tidy(name, cell) or None for cell in labels.cat.categories]
        return pd.Series(spread(cells, labels.array.codes), index=column.index)
    if name in ("passage", "question"):
        return to_labels(column)
    if name == "response":
        return column.astype("str")
    if name == _JUDGED[0] or name.startswith(_JUDGED[1:]):
        return column.astype("str").replace("", None)
    return column


def _tidy(name: str, cell: str) -> str:
    if name not in _NAMES:
        return cell
    return _folded(cell) if name == "mode" and _folded(cell) in _MODES else cell.strip()


def _folded(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).casefold().strip(". ")


def _to_tuple(cell: object, empty: tuple[()] | None) -> object:
    if isinstance(cell, str) and cell.startswith("["):
        try:
            cell = json.loads(cell)
        except (ValueError, RecursionError):
            return (cell,)
    if isinstance(cell, list | tuple):
        return tuple(cell)
    return empty if pd.isna(cell) or cell == "" else (cell,)


def _check_spelling(rows: pd.DataFrame, path: Path) -> None:
    """Names that differ only in case or form are kept apart, which may not have been meant."""
    for name in _NAMES:
        labels = rows[name].cat.categories
        folded = labels.map(_folded)
        if folded.has_duplicates:
            first, second = labels[folded == folded[folded.duplicated()][0]][:2]
            note(f"{path}: {first!r} and {second!r} in the column {name} are spelt alike, but count as two.")
