"""`load`: from any mix of sources to one row per sample."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from coupled.errors import UserError, note
from coupled.results.rows import drop_unused, normalize, stack
from coupled.results.schema import Run
from coupled.results.store import MARKER, Store
from coupled.results.study import read_study
from coupled.results.versions import check_versions
from coupled.results.where import NoMatch, Where, select_rows, select_runs, to_where

Source = str | os.PathLike[str]


def load(
    sources: Source | Iterable[Source], where: Mapping[str, Any] | None = None, text: bool = False
) -> pd.DataFrame:
    """One row per sample."""
    names = [os.fspath(s) for s in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    frames, runs, misses = [], [], []
    for name in dict.fromkeys(names):
        try:
            rows, own = _read(name, to_where(where), text)
        except NoMatch as miss:
            misses.append(str(miss))
        else:
            frames.append(rows)
            runs += own
    if not frames:
        raise UserError("\n".join(misses) or "Give at least one source.")
    for text_ in misses:
        note(text_)
    check_versions(runs)
    return drop_unused(frames[0] if len(frames) == 1 else normalize(stack(frames)))


def _read(name: str, where: Where, text: bool) -> tuple[pd.DataFrame, list[Run]]:
    path = Path(name).expanduser()
    if (path / MARKER).exists():
        store = Store(path)
        runs, rest = select_runs(list(store.runs().values()), where, name)
        return select_rows(read_study(store, runs, text), rest, name), runs
    from coupled.files.tables import read_table

    return select_rows(normalize(read_table(path, ("model", "question_id", "score"))), where, name), []
