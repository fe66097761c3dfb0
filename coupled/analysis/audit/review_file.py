"""The review file: written with two empty columns, and read back with the corrections and exclusions."""

from pathlib import Path

import pandas as pd

from coupled.files.table_io import find_column, read_table, write_table
from coupled.records.errors import UserError
from coupled.records.wording import label

_COLUMNS = {
    "question_id": ("question_id", "id"),
    "dataset": ("dataset",),
    "correction": ("correction", "target", "answer", "label"),
    "exclude": ("exclude", "excluded", "drop"),
}
_YES = {
    "x",
    "y",
    "yes",
    "true",
    "1",
    "1.0",
    "exclude",
    "✓",
    "✔",
    "ja",
    "oui",
    "sí",
    "wahr",
    "vrai",
    "verdadero",
}
_NO = {"", "-", "n", "no", "false", "0", "0.0", "keep", "nein", "non", "falsch", "faux", "falso"}


def write_review(suspects: pd.DataFrame, path: str | Path) -> None:
    """Write the list with room for the verdicts, but never over a file that has some."""
    path = Path(path).expanduser()
    if path.is_file() and not _is_blank_review(path):
        raise UserError(f"{path} may hold corrections, which a new list would erase. Give --to another name.")
    table = suspects.copy()
    place = table.columns.get_loc("models_answer") + 1
    table.insert(place, "exclude", "")
    table.insert(place, "correction", "")
    write_table(table, path)


def read_corrections(path: str | Path) -> pd.DataFrame:
    """`dataset` ("" for any), `question_id`, `correction` ("" for none) and `exclude`, for rows with either.

    The index counts the file's records from 0.
    """
    table = _cells(path)
    marks = table["exclude"].str.casefold()
    if (odd := ~marks.isin(_YES | _NO)).any():
        raise UserError(
            f"{path}, row {odd.argmax() + 1}: `exclude` is {table['exclude'][odd.argmax()]!r}. "
            "Write yes or no, or leave it empty."
        )
    table["exclude"] = marks.isin(_YES)
    table = table[table["exclude"] | (table["correction"] != "")]
    if table.empty:
        raise UserError(
            f"{path} corrects nothing. Put the right answer under `correction`, or yes under `exclude`."
        )
    if (nameless := table["question_id"] == "").any():
        raise UserError(
            f"{path}, row {nameless.idxmax() + 1} has no question_id. Fill it in or drop the row."
        )
    if (both := table["exclude"] & (table["correction"] != "")).any():
        raise UserError(f"{path}, row {both.idxmax() + 1} both corrects and excludes its question. Keep one.")
    return table


def _cells(path: str | Path) -> pd.DataFrame:
    frame = read_table(path, expect=("question_id", "correction", "exclude"))
    found = {name: find_column(frame, *spellings) for name, spellings in _COLUMNS.items()}
    if not (found["question_id"] and (found["correction"] or found["exclude"])):
        raise UserError(
            f"{path} needs the column question_id, with `correction` (the right answer) or `exclude` (yes). "
            f"It has: {', '.join(map(str, frame.columns[:20]))}."
        )
    cells = {name: [_text(cell) for cell in frame[own]] if own else "" for name, own in found.items()}
    return pd.DataFrame(cells, dtype="str")


def _text(cell: object) -> str:
    return "" if pd.isna(cell) is True else label(cell).strip()


def _is_blank_review(path: Path) -> bool:
    try:
        return not (_cells(path)[["correction", "exclude"]] != "").any(axis=None)
    except UserError:  # some other file, or a review that a slip has made unreadable
        return path.stat().st_size == 0
