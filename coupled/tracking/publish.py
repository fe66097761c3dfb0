"""Sends runs to wandb: online where that works, and otherwise into offline runs to sync later."""

import json
import math
import re
import secrets
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from coupled.files.atomic import write_atomic
from coupled.records.digest import digest
from coupled.records.errors import UserError
from coupled.tracking.wandb_process import Message, WandbFailure, WandbProcess

if TYPE_CHECKING:
    import pandas as pd

MODES = ("auto", "online", "offline", "disabled")


@dataclass
class WandbOptions:
    mode: str = "auto"  # online if logged in, otherwise offline
    project: str = "coupled"
    entity: str | None = None  # the login's default
    group: str | None = None  # the name of the study's folder
    timeout: float = 60.0  # seconds with no progress, after which the rest is kept offline

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise UserError(f"wandb.mode must be one of {', '.join(MODES)}, not {self.mode!r}.")
        if not re.fullmatch(r"[^/\\#?%:]{1,128}", self.project):
            raise UserError("wandb.project must have 1 to 128 characters, and none of / \\ # ? % :")
        if not 0 < self.timeout < math.inf:
            raise UserError(f"wandb.timeout must be a number of seconds above 0, not {self.timeout}.")


@dataclass(frozen=True)
class WandbRun:
    """The content of one wandb run."""

    name: str
    job_type: str
    config: Mapping[str, Any] = field(default_factory=dict)
    summary: Mapping[str, Any] = field(default_factory=dict)
    tables: Mapping[str, "pd.DataFrame"] = field(default_factory=dict)
    images: Mapping[str, bytes] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)
    failed: bool = False


@dataclass(frozen=True)
class PendingRun:
    """An entry that is made only if it must be sent: if its key was not sent with this version."""

    key: str
    version: str
    make: Callable[[], WandbRun]


class Uploader:
    """The `wandb` folder of a study: offline runs, and a receipt for each run that was sent."""

    def __init__(self, home: Path, options: WandbOptions) -> None:
        self.folder, self.options = home / "wandb", options
        self.address = {"entity": options.entity, "project": options.project, "group": options.group}
        self._uploaded, self._entity = 0, options.entity

    def send(self, batch: Sequence[PendingRun]) -> str:
        """Gives the lines to show to the user. Raises only if not even offline runs can be written."""
        if not self._unsent(batch, online=self.options.mode != "offline"):
            return self._sync_hint()
        try:
            online = self._send(batch, self.options.mode)
            problem = "not logged in" if not online and self.options.mode == "online" else None
            if online and self._unsent(batch, online=True):
                problem = "some files did not arrive"
        except WandbFailure as failure:
            problem = str(failure)
        if problem and self._unsent(batch, online=False):
            self._send(batch, "offline")
        source = "/".join(filter(None, [self._entity, self.options.project, self.options.group]))
        lines = [f"wandb: uploaded {self._uploaded} run(s) to wandb://{source}"] if self._uploaded else []
        lines += [f"wandb: could not upload everything ({problem})."] if problem else []
        return "\n".join(filter(None, [*lines, self._sync_hint()]))

    def _send(self, batch: Sequence[PendingRun], mode: str) -> bool:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            with WandbProcess(self.options.timeout if mode != "offline" else 120) as wandb:
                online = wandb.connect(mode)
                unsent = self._unsent(batch, online)
                home = Path(scratch) if online else self.folder.parent.absolute()
                for index, reply in wandb.map(self._requests(unsent, Path(scratch), home)):
                    shutil.rmtree(Path(scratch, str(index)), ignore_errors=True)
                    if reply["arrived"]:
                        self._record(unsent[index], reply.get("folder"))
                        self._uploaded += online
                        self._entity = reply["entity"] if online else self._entity
            return online

    def _requests(self, batch: Sequence[PendingRun], scratch: Path, home: Path) -> Iterator[Message]:
        for index, pending in enumerate(batch):
            entry, folder = pending.make(), scratch / str(index)
            images = {name: folder / f"{number}.png" for number, name in enumerate(entry.images)}
            files = {folder / name: data for name, data in entry.files.items()}
            folder.mkdir()
            for path, data in (files | {images[name]: data for name, data in entry.images.items()}).items():
                path.write_bytes(data)
            # The id is random, because that of a deleted run cannot be used again.
            init = {"id": secrets.token_hex(6), "dir": str(home), "name": entry.name[:128]}
            yield {
                "do": "log",
                "init": init | self.address | {"job_type": entry.job_type, "config": entry.config},
                "summary": entry.summary,
                "tables": {_media_name(name): _cells(table) for name, table in entry.tables.items()},
                "images": {_media_name(name): str(path) for name, path in images.items()},
                "files": [str(path) for path in files],
                "exit_code": int(entry.failed),
            }

    def _unsent(self, batch: Sequence[PendingRun], online: bool) -> list[PendingRun]:
        def sent(pending: PendingRun) -> bool:
            receipt = _read_object(self._receipt(pending))
            waiting = self._waiting(receipt)
            lost = receipt.get("folder") and not (self.folder / receipt["folder"]).exists()
            return receipt.get("version") == pending.version and not lost and not (online and waiting)

        return [pending for pending in batch if not sent(pending)]

    def _record(self, pending: PendingRun, offline_folder: str | None) -> None:
        """Write the receipt, and drop the offline run that this one replaces, lest both be synced."""
        replaced = self._waiting(_read_object(self._receipt(pending)))
        write_atomic(
            self._receipt(pending), json.dumps({"version": pending.version, "folder": offline_folder})
        )
        if replaced:
            shutil.rmtree(replaced, ignore_errors=True)

    def _receipt(self, pending: PendingRun) -> Path:
        return self.folder / "sent" / f"{digest(self.address, pending.key)}.json"

    def _waiting(self, receipt: Mapping[str, Any]) -> Path | None:
        """The receipt's offline run, if that has not been synced."""
        name = str(receipt.get("folder"))
        folder = self.folder / name
        return folder if re.fullmatch(r"offline-run-[\w-]+", name) and _is_unsynced(folder) else None

    def _sync_hint(self) -> str:
        if count := sum(map(_is_unsynced, self.folder.glob("offline-run-*"))):
            command = f"wandb sync {shlex.quote(str(self.folder))}/offline-run-*"
            return f"wandb: {count} run(s) saved offline. To upload them, log in and run: {command}"
        return ""


def remember_options(home: Path, options: WandbOptions) -> None:
    if last_options(home) != options:
        write_atomic(home / "wandb" / "options.json", json.dumps(asdict(options)))


def last_options(home: Path) -> WandbOptions | None:
    """Those with which a study was last mirrored."""
    stored = _read_object(home / "wandb" / "options.json")
    return WandbOptions(**stored) if stored else None


def log_report(
    sources: Sequence[str],
    tables: Mapping[str, "pd.DataFrame"],
    images: Mapping[str, bytes],
    page: Path | None = None,
) -> str:
    """Log a report as one run, in the group of the first source that has one. Gives the lines to show."""
    home, options = _report_place(sources)
    files = {"report.html": page.read_bytes()} if page else {}
    entry = WandbRun("report", "report", tables=tables, images=images, files=files)
    try:
        return Uploader(home, options).send([PendingRun("report", secrets.token_hex(8), lambda: entry)])
    except (WandbFailure, OSError) as failure:
        raise UserError(f"The report was written, but could not be logged to wandb: {failure}.") from None


def _report_place(sources: Sequence[str]) -> tuple[Path, WandbOptions]:
    from coupled.store.folder import is_study
    from coupled.tracking.pull import SCHEME, parse_address

    for source in sources:
        if source.startswith(SCHEME):
            address = parse_address(source)
            options = WandbOptions("online", str(address["project"]), address["entity"], address["group"])
            return platformdirs.user_cache_path("coupled"), options
        if is_study(home := Path(source).expanduser()):
            options = last_options(home) or WandbOptions(group=home.resolve().name)
            return home, replace(options, mode="auto") if options.mode == "disabled" else options
    raise UserError("--wandb logs to the group of a study or of a wandb:// source, and no source is either.")


def _is_unsynced(folder: Path) -> bool:
    return folder.is_dir() and not any(folder.glob("*.synced"))


def _read_object(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged, which costs only a second upload."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _media_name(name: str) -> str:
    """wandb makes a file name of it."""
    return re.sub(r"[^\w-]+", "_", name)[:100]


def _cells(table: "pd.DataFrame") -> dict[str, Any]:
    data = json.loads(table.to_json(orient="values", double_precision=15, default_handler=str))
    return {"columns": [str(name) for name in table.columns], "data": data}
