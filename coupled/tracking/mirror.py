"""Mirrors a study to wandb, one wandb run per run. The folder stays the truth."""

import hashlib
import json
import os
import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial

import pandas as pd

from coupled.records.digest import digest
from coupled.records.errors import collect_notes
from coupled.records.runs import Run
from coupled.store.asked import Asked, selected
from coupled.store.folder import Store
from coupled.store.join import read_study
from coupled.store.ledger import read_asked
from coupled.store.verdicts import attach_verdicts
from coupled.tracking import manifest, run_file
from coupled.tracking.publish import (
    PendingRun,
    Uploader,
    WandbOptions,
    WandbRun,
    last_options,
    remember_options,
)

PREVIEW_ROWS = 20
PREVIEW_CHARACTERS = 2000


def mirror(
    store: Store, options: WandbOptions | None = None, failures: Mapping[str, str] | None = None
) -> str:
    """Send the whole runs and what the study asks for, where new, and a failed run for each failed job.

    With no options, those of the last call count, and a study that was never mirrored is left alone.
    So a call that is disabled is remembered too, or a later `grade` would send what it held back.
    Gives the lines to show to the user, and never raises.
    """
    try:
        asked, last = options, last_options(store.folder)
        if (options := asked or last) is None:
            return ""
        if (os.environ.get("WANDB_MODE") if options.mode == "auto" else options.mode) == "disabled":
            if asked and last:
                remember_options(store.folder, replace(last, mode="disabled"))
            return ""
        options = replace(options, group=options.group or store.folder.resolve().name)
        remember_options(store.folder, options)
        batch = _pending_runs(store) + [_failure(job, text) for job, text in (failures or {}).items()]
        return Uploader(store.folder, options).send(batch)
    except Exception as error:
        return (
            f"wandb: the study was not mirrored ({str(error) or type(error).__name__}). "
            f"Its results are safe in {store.folder}, and the same command tries again."
        )


def _pending_runs(store: Store) -> list[PendingRun]:
    asked = read_asked(store)
    read = cache(partial(_rows_by_run, store, selected(asked, {})))  # with text only if a run must go up
    batch = []
    for each in asked:
        if each.run.key not in read(False):
            continue
        run, rows = each.run, run_file.own_columns(read(False)[each.run.key]())
        graded = rows["graded"] & (rows["grader"] == each.grader)
        if len(rows) >= each.samples and (each.grader is None or graded.all()):
            content = hashlib.sha256(pd.util.hash_pandas_object(rows, index=False).to_numpy().tobytes())
            version = digest(run.config(), list(rows.columns), content.hexdigest())
            batch.append(PendingRun(run.key, version, partial(_entry, run, version, read)))
    asked = [replace(each, started=each.run.key in read(False)) for each in asked]
    record = manifest.encode(asked, {pending.key: pending.version for pending in batch})
    config = {"study_format": store.format(), manifest.FIELD: record, "saved_at": time.time()}
    study = PendingRun("study", digest(record), partial(WandbRun, "study", manifest.JOB_TYPE, config))
    return [*batch, study]


def _rows_by_run(store: Store, asked: list[Asked], text: bool) -> dict[str, Callable[[], pd.DataFrame]]:
    with collect_notes():  # the analysis that follows gives the same ones
        rows = attach_verdicts(read_study(store, asked, text, keys=True), store, text)
    return {str(key): partial(rows.take, places) for key, places in rows.groupby("run").indices.items()}


def _entry(run: Run, version: str, read: Callable[[bool], dict[str, Callable[[], pd.DataFrame]]]) -> WandbRun:
    rows = run_file.own_columns(read(True)[run.key]()).drop(columns="graded")
    data = run_file.to_bytes(rows)
    config = run.config() | {
        "study_format": run.least_format,
        "record": json.dumps(run.to_dict()),
        "content": version,
        "rows": len(rows),
        "sha256": hashlib.sha256(data).hexdigest(),
        "saved_at": time.time(),  # offline runs may be synced in any order
    }
    means = {name: rows[name].mean() for name in rows if name in ("score", "unparsed", "tokens")}
    means |= {name: rows[name].mean() for name in rows if name.startswith("extra.")}
    means |= {"truncated": (rows["finish_reason"] == "length").mean(), "seconds": rows["seconds"].sum()}
    summary = {name: float(value) for name, value in means.items() if value == value} | {"rows": len(rows)}
    preview = rows.head(PREVIEW_ROWS)[["question_id", "question", "response", "answer", "target", "score"]]
    cut = {name: preview[name].astype("str").str[:PREVIEW_CHARACTERS] for name in ("question", "response")}
    words = [run.model, run.dataset, *([run.format] if run.format != "default" else []), run.mode]
    name = " ".join([*words, f"seed={run.seed}"])
    return WandbRun(
        name, "run", config, summary, {"preview": preview.assign(**cut)}, files={run_file.NAME: data}
    )


def _failure(job: str, text: str) -> PendingRun:
    entry = WandbRun(job, "failed job", {"job": job}, {"error": _without_secrets(text)[:2000]}, failed=True)
    return PendingRun(f"failure {job}", secrets.token_hex(8), lambda: entry)


def _without_secrets(text: str) -> str:
    """Another library's error message may quote a token from the environment."""
    for name, value in os.environ.items():
        if len(value) >= 8 and any(word in name.upper() for word in ("TOKEN", "KEY", "SECRET", "PASSWORD")):
            text = text.replace(value, "***")
    return text
