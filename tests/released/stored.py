"""What commit b1ac109 stored, and the commands that made it. `make.py` says how to make it again."""

import json
import lzma
import shutil
import tarfile
from pathlib import Path

from tests.fixtures.wandb_server import StoredRun

DATA = Path(__file__).with_name("data")
BASELINE = "smollm/135m"

# Each is run from a folder that holds the inputs. A variant is loaded once for each command.
_COMMON = ["-m", "model=smollm/135m", "out=study"]
_COPIES = "quantization=none,rtn8,rtn4"
_QUIZ = ["dataset=file", "dataset.path=quiz.csv", "sampling.max_new_tokens=6"]
_FORMATS = ["prompt.enumerator=capitals,numbers", "prompt.order=source,reversed"]
_DEMO = ["dataset=demo", "dataset.limit=12", "mode=coupled,independent", "seed=0..2", "cross_score=true"]
SWEEPS = {
    "demo": [*_COMMON, _COPIES, *_DEMO],
    "quiz": [*_COMMON, _COPIES, *_QUIZ, *_FORMATS, "mode=exact,coupled"],
    "chat": [*_COMMON, _COPIES, "dataset=file", "dataset.path=chat.csv", "sampling.max_new_tokens=24"],
}
GROUP = "wandb://team/coupled/study"

# Two variants finish. The third, `broken`, has its runs recorded, and then its job cannot load it.
_FAILED = ["-m", *_QUIZ, "mode=coupled", "out=failed"]
FAILED_SWEEPS = {
    "whole": [*_FAILED, "model=smollm/135m", "quantization=none,rtn8"],
    "broken": [*_FAILED, "model=hf", "model.path=broken", "model.name=broken"],
}
FAILED_GROUP = "wandb://team/coupled/failed"
# With these, b1ac109 refused the folder, but passed its wandb group and its export.
FAILED_GATE = ["--baseline", BASELINE, "--margin", "0.6"]


def unpack(folder):
    """Fill a folder with the inputs, the exports, and the studies `study` and `failed`."""
    for name in ("inputs", "exports"):
        shutil.copytree(DATA / name, folder, dirs_exist_ok=True)
    with tarfile.open(DATA / "studies.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def load_group(server, group):
    """Put the runs of the group `study` or `failed` into a stand-in wandb server."""
    for run in json.loads(lzma.decompress((DATA / "wandb.json.xz").read_bytes())):
        if run["group"] == group:
            files = {name: text.encode("latin-1") for name, text in run["files"].items()}
            server.runs[run["id"]] = StoredRun(**run | {"files": files})
    return server
