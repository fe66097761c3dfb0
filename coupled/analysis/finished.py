"""Refuses a verdict on a study whose sweep has not finished.

The engine takes prompts in sorted order and ends short responses first, so the finished part of a run is
no fair sample. Rows cannot show this: a variant that never started has none.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from coupled.errors import UserError, collect_notes
from coupled.results.rows import SETTING
from coupled.results.schema import Run
from coupled.results.store import MARKER, Store
from coupled.results.study import read_study
from coupled.results.where import NoMatch, select_runs, to_where
from coupled.results.wording import counted, listing


def check_finished(sources: Sequence[str], where: Mapping[str, list[str]] | None) -> None:
    for source in sources:
        folder = Path(source).expanduser()
        if not (folder / MARKER).exists():
            continue
        store = Store(folder)
        try:
            runs = select_runs(list(store.runs().values()), to_where(where), source)[0]
        except NoMatch:
            continue
        if short := _unfinished(store, runs):
            names = listing(sorted({f"{run.model} on {run.dataset}" for run in short}))
            raise UserError(
                f"{source} has {counted(len(short), 'run')} with samples or grades still to come ({names}). "
                "What finishes first is no fair sample, so there is no verdict. Run the same sweep again, "
                "or keep only finished runs with --where."
            )


def _unfinished(store: Store, runs: Sequence[Run]) -> list[Run]:
    """A run that a later version of its variant has replaced does not count, nor one with no grader."""
    scored = {name for name in store.facts() if (store.grader(name) or [{}])[0].get("name") != "none"}
    latest = {
        (run.model, run.seed, *map(run.config().get, SETTING)): run for run in runs if run.dataset in scored
    }
    if not latest:
        return []
    with collect_notes():  # loading gives the same ones
        rows = read_study(store, runs, keys=True)
    graded = rows["run"][rows["graded"]].value_counts()
    return [run for run in latest.values() if graded.get(run.key, 0) < run.questions]
