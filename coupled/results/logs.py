"""Finds the logs of other evaluation tools, and makes one table of them."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from coupled.errors import UserError, note
from coupled.results import inspect_log, lm_eval
from coupled.results.rows import TEXT, normalize, to_labels
from coupled.results.wording import listing

_PEEK = 2**20  # a first record holds a few-shot prompt for each option
_SERIES = ["dataset", "format", "model"]


def find_logs(path: Path) -> list[Path]:
    """The logs that a file or a folder stands for; none if it is something else."""
    if path.is_dir():
        return [file for file in sorted(path.rglob("*")) if file.is_file() and _is_log(file)]
    if lm_eval.is_results(_start(path)):
        return lm_eval.samples_beside(path)
    return [path] if _is_log(path) else []


def read_logs(paths: Sequence[Path], text: bool) -> pd.DataFrame:
    rows = pd.concat([_read_log(path, text) for path in paths], ignore_index=True)
    return _name_variants(rows.drop_duplicates([*_SERIES, "run", "question_id", "seed"], keep="last"))


def _name_variants(rows: pd.DataFrame) -> pd.DataFrame:
    """Both tools call a model and its quantized copy the same. Only a digest of the arguments differs."""
    varied = rows.groupby([*_SERIES, "subject"])["loaded_as"].transform("nunique") > 1
    varied = varied.groupby([rows["dataset"], rows["model"]]).transform("any")
    first_run = rows.groupby(["dataset", "model", "loaded_as"])["run"].transform("min")
    names = rows["model"].mask(varied, rows["model"] + "@" + first_run)
    if varied.any():
        note(
            "Logs of one model with different model arguments count as different models, each named after "
            f"its run: {listing(names[varied].unique())}."
        )
    return rows.assign(model=names).drop(columns="loaded_as")


def number_repeats(rows: pd.DataFrame) -> pd.DataFrame:
    """Make seeds of a model's epochs and repeated logs, provided that those were run alike."""
    rows = rows.sort_values([*_SERIES, "run", "seed", "question_id"], ignore_index=True)
    for (dataset, _, model), own in rows.groupby(_SERIES):
        if (own.groupby("subject")["setup"].nunique() > 1).any():
            raise UserError(
                f"The logs of {model} on {dataset} were made with different prompts or generation settings, "
                "which must not be mixed. Give only one kind, or choose with --where run=...; "
                f"its runs are: {listing(own['run'].unique())}."
            )
    for (dataset, _, _), setups in rows.groupby(["dataset", "format", "subject"])["setup"]:
        if setups.nunique() > 1:
            note(f"The logs on {dataset} differ in prompt or generation settings, not only in the model.")
    rows["seed"] = rows.groupby([*_SERIES, "question_id"]).cumcount()
    for name in {"question", "target"} & set(rows.columns):
        rows[name] = to_labels(rows[name])
    return normalize(rows.drop(columns="setup"))


def _read_log(path: Path, text: bool) -> pd.DataFrame:
    read = lm_eval.read_samples if lm_eval.is_samples(_start(path)) else inspect_log.read_log
    try:
        rows = read(path).assign(mode="unknown", sampling="unknown")
    except (KeyError, IndexError, TypeError, AttributeError, ValueError) as error:
        raise UserError(
            f"{path} looks like a log of lm_eval or Inspect, but has an unknown layout ({error!r}). "
            "Write its scores as a table with the columns model, question_id and score."
        ) from None
    if text and "options" not in rows:
        rows["options"] = [()] * len(rows)
    return rows if text else rows.drop(columns=list(TEXT), errors="ignore")


def _is_log(path: Path) -> bool:
    start = _start(path)
    return path.suffix == ".eval" or lm_eval.is_samples(start) or inspect_log.is_json_log(start)


def _start(path: Path) -> str:
    """The ASCII of a JSON file's beginning, in any encoding; empty for other files."""
    if path.suffix.lower() not in (".json", ".jsonl"):
        return ""
    try:
        with path.open("rb") as file:
            return file.read(_PEEK).replace(b"\0", b"").decode("ascii", "ignore").lstrip()
    except OSError:
        return ""  # the table reader will say why
