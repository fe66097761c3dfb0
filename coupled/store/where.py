"""Filters such as `--where mode=coupled`, on runs and on rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from coupled.records.errors import UserError, note
from coupled.records.runs import Run
from coupled.records.wording import did_you_mean, label, listing

Where = dict[str, list[str]]


class NoMatch(UserError):
    """A filter left nothing of one source. Another source may still have rows."""


def to_where(where: Mapping[str, Any] | None) -> Where:
    """Each value may be one text or number, or several."""
    return {
        key: [
            label(v)
            for v in ([value] if isinstance(value, str) or not isinstance(value, Iterable) else value)
        ]
        for key, value in (where or {}).items()
    }


def select_runs(runs: Sequence[Run], where: Where, source: str) -> tuple[list[Run], Where]:
    """The runs whose settings pass, and the conditions that are left for the rows."""
    configs = [run.config() for run in runs]
    known = {key for config in configs for key in config}
    for key in filter(known.__contains__, where):
        passing = _passing(key, {config.get(key) for config in configs}, where[key], source)
        runs = [run for run, config in zip(runs, configs, strict=True) if config.get(key) in passing]
        configs = [config for config in configs if config.get(key) in passing]
    return list(runs), {key: values for key, values in where.items() if key not in known}


def passes(config: Mapping[str, Any], where: Where) -> bool:
    """Whether no condition rules these settings out."""
    return all(any(_equal(config[key], text) for text in where[key]) for key in where if key in config)


def select_rows(rows: pd.DataFrame, where: Where, source: str) -> pd.DataFrame:
    for key, values in where.items():
        if key not in rows or rows[key].dtype == object and not rows[key].map(pd.api.types.is_scalar).all():
            cure = (
                did_you_mean(key, rows.columns.difference([key])) or f" It has: {listing(rows.columns, 40)}."
            )
            raise UserError(f"{source} has no column or run setting {key!r} to filter by.{cure}")
        rows = rows[rows[key].isin(_passing(key, set(rows[key].dropna().unique().tolist()), values, source))]
    return rows


def _passing(key: str, present: Collection[Any], wanted: Sequence[str], source: str) -> set[Any]:
    found = {text: {value for value in present if _equal(value, text)} for text in wanted}
    passing = set().union(*found.values())
    if not passing:
        have = listing(sorted((value for value in present if value is not None), key=label)) or "none"
        asked = max(wanted, key=len, default="") if "," in "".join(wanted) else ",".join(wanted)
        raise NoMatch(f"{source} has no rows with {key}={asked}. The values that it has are: {have}.")
    # `a,b` on a command line asks for a, for b, and for the name that holds the comma.
    pieces = {piece for text in wanted if found[text] for piece in text.split(",")}
    if absent := [text for text in wanted if not found[text] and "," not in text and text not in pieces]:
        note(f"{source} has no rows with {key}={listing(absent)}.")
    return passing


def _equal(value: Any, text: str) -> bool:
    if isinstance(value, bool):
        return str(value).lower() == text.lower()
    if isinstance(value, int | float):
        try:
            return value == (int(text) if text.isdecimal() else float(text))
        except ValueError:
            return False
    return value is not None and str(value) == text
