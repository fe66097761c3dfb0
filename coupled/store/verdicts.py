"""A study's verdicts: stored by the two samples that met, and loaded as columns of the first one's row.

A verdict names its samples by their ids, which cover their content, so it cannot outlive either.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from coupled.records.errors import note
from coupled.store.folder import Store

VERDICT = "verdict_against."  # + the rival: the outcome when this response was shown first
REASON = "reason_against."


def attach_verdicts(rows: pd.DataFrame, store: Store, text: bool = False) -> pd.DataFrame:
    """The rows of a study, with the verdicts among them of each dataset's latest judge."""
    judges = {dataset: facts["judge"] for dataset, facts in store.facts().items() if "judge" in facts}
    places = np.flatnonzero(rows["dataset"].isin(list(judges))) if judges else np.array([], int)
    if not len(places):
        return rows
    ids, models = _sample_ids(rows.iloc[places], store), rows["model"].to_numpy(object)[places]
    columns: dict[str, np.ndarray] = {}

    def fill(name: str, at: np.ndarray, values: object) -> None:
        columns.setdefault(name, np.full(len(rows), None, object))[places[at]] = values

    for dataset, judge in judges.items():
        verdicts = read_verdicts(store, judge["version"], ["length", "reason"] if text else ["length"])
        first, second = ids.get_indexer(verdicts["first"]), ids.get_indexer(verdicts["second"])
        here = (first >= 0) & (second >= 0) & (rows["dataset"] == dataset).to_numpy()[places][first]
        verdicts, first, rivals = verdicts[here], first[here], models[second[here]]
        for rival in sorted(set(rivals)):
            met = rivals == rival
            fill("judge", first[met], judge["name"])
            fill("judged_length", first[met], verdicts["length"].to_numpy()[met])
            fill(VERDICT + rival, first[met], verdicts["outcome"].to_numpy()[met])
            if text:
                fill(REASON + rival, first[met], verdicts["reason"].to_numpy()[met])
    _note_other_judges(store, judges)
    kinds = {name: float if name == "judged_length" else "str" for name in columns}
    return rows.assign(**{name: pd.Series(columns[name], rows.index, kinds[name]) for name in columns})


def _sample_ids(rows: pd.DataFrame, store: Store) -> pd.Index:
    keys, runs = ["run", "question_id"], rows["run"].unique().tolist()
    stored = store.read("samples", [*keys, "sample"], ("run", runs)).to_pandas()
    newest = stored.drop_duplicates(keys, keep="last")
    return pd.Index(rows[keys].astype(str).merge(newest, on=keys, how="left")["sample"])


def read_verdicts(store: Store, version: str, columns: Sequence[str] = ()) -> pd.DataFrame:
    table = store.read("verdicts", ["first", "second", "outcome", *columns], ("judge", [version]))
    return table.to_pandas().drop_duplicates(["first", "second"], keep="last")


def _note_other_judges(store: Store, judges: Mapping[str, Mapping[str, str]]) -> None:
    stored = set(store.read("verdicts", ["judge"])["judge"].unique().to_pylist())
    if stored - {judge["version"] for judge in judges.values()}:
        note(
            f"{store.folder} has verdicts of several judges or rubrics, and only those of the latest "
            "count. To go back to an earlier one, run its `judge` command again, which pays for nothing."
        )
