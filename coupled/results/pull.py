"""Reads a study back from wandb: `wandb://entity/project[/group]`."""

import hashlib
import json
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from coupled.errors import UserError, note
from coupled.files.atomic import write_atomic
from coupled.results import run_file
from coupled.results.battles import VERDICT
from coupled.results.schema import Run
from coupled.results.store import check_format
from coupled.results.versions import changed_models
from coupled.results.wandb_process import WandbFailure, WandbProcess
from coupled.results.where import NoMatch, Where, select_runs
from coupled.results.wording import counted, listing

SCHEME = "wandb://"
TIMEOUT = 60.0  # seconds with no progress


@dataclass(frozen=True)
class Upload:
    """One wandb run that claims to hold a whole run of ours."""

    id: str
    name: str
    run: Run
    rows: int
    sha256: str
    time: float


def parse_address(source: str) -> dict[str, str | None]:
    entity, project, group = [*source.removeprefix(SCHEME).rstrip("/").split("/", 2), "", ""][:3]
    if not (entity and project):
        raise UserError(
            f"{source} must have the form wandb://entity/project or wandb://entity/project/group."
        )
    return {"entity": entity, "project": project, "group": group or None}


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "coupled")


def pull(source: str, where: Where, text: bool) -> tuple[pd.DataFrame, list[Run], Where]:
    """The rows, their runs, and the conditions that are left for the rows."""
    address = parse_address(source)
    skipped: defaultdict[str, list[str]] = defaultdict(list)
    try:
        with WandbProcess(TIMEOUT) as wandb:
            if not wandb.connect("online"):
                raise UserError(f"To read {source}, log in first: run `wandb login`, or set WANDB_API_KEY.")
            uploads = _list_uploads(wandb, address, source, skipped)
            if not uploads:
                raise NoMatch(f"{source} has no finished runs of coupled. Check the project and the group.")
            runs, rest = select_runs([own[-1].run for own in uploads.values()], where, source)
            chosen = _fetch_newest_whole(wandb, [list(uploads[run.key]) for run in runs], skipped)
    except WandbFailure as failure:
        raise UserError(
            f"Could not read {source}: {failure}. Check the address, your login and the network, and try "
            "again; what has been downloaded is kept."
        ) from None
    finally:
        for reason, names in skipped.items():
            note(f"Skipped {counted(len(names), 'run')} of {source} ({reason}): {listing(names, 20)}.")
    if not chosen:
        raise NoMatch(f"{source} has no whole run. Run the sweep again to upload them.")
    chosen.sort(key=lambda upload: upload.time)
    runs = [upload.run for upload in chosen]
    rows = run_file.join([_cached(upload) for upload in chosen], runs, source, text)
    # A verdict names its rival only by name, which must then stand for one version.
    changed = changed_models([own[0].run.config() for own in uploads.values()])
    if unclear := [model for model in sorted(changed) if VERDICT + model in rows]:
        note(f"{source} has several versions of {listing(unclear)}, so their verdicts are left out.")
    return run_file.keep_verdicts(rows, {run.model for run in runs} - changed), runs, rest


def _list_uploads(
    wandb: WandbProcess, address: dict[str, Any], source: str, skipped: defaultdict[str, list[str]]
) -> dict[str, list[Upload]]:
    """By run key, oldest first."""
    found = []
    for entry in wandb.stream({"do": "list", **address}):
        name, config = f"{entry['name']} [{entry['id']}]", entry["config"]
        if isinstance(config.get("study_format"), int):
            check_format(config["study_format"], f"The run {name} of {source}")
        if entry["job_type"] == "report":
            continue
        if entry["state"] != "finished":
            skipped[entry["state"]].append(name)
        elif upload := _to_upload(entry["id"], name, config):
            found.append(upload)
        else:
            skipped["not made by coupled"].append(name)
    uploads = defaultdict(list)
    for upload in sorted(found, key=lambda upload: upload.time):
        uploads[upload.run.key].append(upload)
    return uploads


def _to_upload(wandb_id: str, name: str, config: dict[str, Any]) -> Upload | None:
    try:
        run = Run.from_dict(json.loads(config["record"]))
        upload = Upload(wandb_id, name, run, int(config["rows"]), config["sha256"], float(config["saved_at"]))
        return upload if re.fullmatch("[0-9a-f]{64}", upload.sha256) else None
    except (KeyError, TypeError, ValueError, UserError):
        return None


def _fetch_newest_whole(
    wandb: WandbProcess, candidates: Sequence[list[Upload]], skipped: defaultdict[str, list[str]]
) -> list[Upload]:
    """For each run, try its uploads from the newest back, until one is whole."""
    chosen = []
    while newest := [own.pop() for own in candidates if own]:
        wanted = [upload for upload in newest if _fault(upload)]
        with tempfile.TemporaryDirectory() as folder:
            places = [Path(folder, str(index)) for index in range(len(wanted))]
            requests = (
                {"do": "download", "id": upload.id, "file": run_file.NAME, "to": str(place)}
                for upload, place in zip(wanted, places, strict=True)
            )
            for index, reply in wandb.map(requests):
                if reply["found"]:
                    write_atomic(_cached(wanted[index]), (places[index] / run_file.NAME).read_bytes())
        faults = {upload.id: _fault(upload) for upload in wanted}
        for upload in newest:
            if fault := faults.get(upload.id):
                skipped[fault].append(upload.name)
            else:
                chosen.append(upload)
        whole = {upload.run.key for upload in chosen}
        candidates = [own for own in candidates if own and own[0].run.key not in whole]
    return chosen


def _fault(upload: Upload) -> str | None:
    """Why the cached file of an upload cannot be used."""
    try:
        data = _cached(upload).read_bytes()
        if pq.read_metadata(pa.BufferReader(data)).num_rows != upload.rows:
            return "wrong row count"
    except (FileNotFoundError, NotADirectoryError):
        return "no file of rows"
    except (pa.ArrowException, OSError):
        return "damaged file of rows"
    return None if hashlib.sha256(data).hexdigest() == upload.sha256 else "damaged file of rows"


def _cached(upload: Upload) -> Path:
    return cache_home() / "wandb" / f"{upload.sha256}.parquet"
