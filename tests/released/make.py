"""How the files in `data` were made. They record a release: never make them again with later code.

With a copy of commit b1ac109 in RELEASE, and from the root of this repository:

    PYTHONPATH=RELEASE python tests/released/make.py sweeps SCRATCH
    PYTHONPATH=RELEASE python tests/released/make.py snapshots SCRATCH

`sweeps` runs SmolLM2-135M-Instruct on a CPU for a few minutes, has the stand-in judge prefer the longer
response, and uploads to the stand-in wandb server. It keeps the studies, without their logs and wandb
receipts, and the server's runs. The one edit is that paths lose the name of the scratch folder.

`snapshots` needs no model, and is the step to repeat for a new entry of COMMANDS.

The files in `data/inputs` were written for these tests, and the battles and scores are simulated.
"""

import json
import lzma
import os
import shutil
import subprocess
import sys
import tarfile
import zlib
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from safetensors.numpy import save_file

import coupled
from tests.fixtures import judge_server, wandb_server
from tests.released.stored import BASELINE, DATA, FAILED_GATE, FAILED_SWEEPS, SWEEPS, unpack

RELEASE = Path(coupled.__file__).parents[1]

_DEMO = "study --where dataset=demo"
_COUPLED = f"{_DEMO} --where mode=coupled"
_GATE = f"--baseline {BASELINE} --margin"
COMMANDS = {
    "compare": f"compare {_DEMO}",
    "compare-exact-by-subject": "compare study --where mode=exact --where format=bare --by subject",
    "compare-pass-at": f"compare {_COUPLED} --baseline {BASELINE} --pass-at 2 --level 0.9",
    "rank": f"rank {_DEMO}",
    "rank-formats": "rank study --where dataset=quiz",
    "rank-judged": "rank study --where dataset=chat",
    "rank-battles": "rank battles.csv",
    "gate": f"gate {_DEMO} {_GATE} 0.01",
    "gate-wide": f"gate {_COUPLED} {_GATE} 0.9",
    "gate-cross": f"gate {_COUPLED} {_GATE} 0.1 --estimator cross",
    "gate-exact": f"gate study --where mode=exact {_GATE} 0.5",
    "gate-parquet": f"gate study.parquet --where dataset=demo {_GATE} 0.01",
    "gate-csv": f"gate demo.csv {_GATE} 0.9",
    "gate-table": "gate scores.csv --baseline full --margin 0.2",
    "plan": f"plan {_COUPLED} --where quantization=none,rtn8 --baseline {BASELINE} --diff 0.05 --margin 0.05",
    "audit": f"audit {_COUPLED}",
    "audit-exact": "audit study --where mode=exact --where format=bare",
    "audit-corrections": "audit study --where mode=exact --where format=bare --corrections review.csv",
    "robustness": "robustness study --where dataset=quiz",
    "grade-file": "grade replies.jsonl",
    "grade-study": "grade study --dataset demo",
    "judge": "judge study --where dataset=chat --judge longer --base-url {judge}",
}


def call(script, *arguments, statuses=(0,)):
    done = subprocess.run([sys.executable, RELEASE / script, *arguments], stdout=subprocess.PIPE, text=True)
    assert done.returncode in statuses, (arguments, done.returncode)
    return done


def write_broken(folder):
    """Its files pass every check that is made before a job starts."""
    folder.mkdir()
    (folder / "config.json").write_text('{"model_type": "unheard_of"}')
    save_file({"weight": np.zeros(4, np.float32)}, folder / "model.safetensors")


def sweeps():
    shutil.copytree(DATA / "inputs", ".", dirs_exist_ok=True)
    write_broken(Path("broken"))
    for arguments in [*SWEEPS.values(), FAILED_SWEEPS["whole"]]:
        call("launch.py", *arguments, "wandb.mode=disabled")
    with judge_server.serve() as judge:
        call("analyze.py", "judge", "study", "--judge", "longer", "--base-url", judge.url)
    (DATA / "judge-url.txt").write_text(judge.url + "\n")
    with wandb_server.serving(Path("home").absolute()) as server:
        call("launch.py", *SWEEPS["chat"])  # nothing is left to do but to upload the whole study
        call("launch.py", *FAILED_SWEEPS["broken"], statuses=[1])
    runs = [asdict(run) for run in server.runs.values()]
    for run in runs:
        run["files"] = {name: data.decode("latin-1") for name, data in run["files"].items()}
    held = json.dumps(runs, ensure_ascii=False).replace(f"{Path.cwd()}/", "")  # the failure names its folder
    (DATA / "wandb.json.xz").write_bytes(lzma.compress(held.encode()))
    pack_studies()


def pack_studies():
    for part in list(Path("failed", "runs").iterdir()):
        table = pq.read_table(part)
        relative = pc.replace_substring(table["run"], f"{Path.cwd()}/", "")
        if not relative.equals(table["run"]):
            pq.write_table(table.set_column(1, "run", relative), part)
            part.rename(part.with_stem(f"{part.stem[:-8]}{zlib.crc32(part.read_bytes()):08x}"))
    with tarfile.open(DATA / "studies.tar.xz", "w:xz") as archive:
        for study in ("study", "failed"):
            archive.add(study, filter=_without_local_files)


def _without_local_files(member):
    return None if {"logs", "wandb"} & set(Path(member.name).parts) else member


def snapshots():
    (DATA / "exports").mkdir(exist_ok=True)
    unpack(".")
    for source, file in (("study", "study.parquet"), (_COUPLED, "demo.csv"), ("failed", "failed.csv")):
        call("analyze.py", "export", *source.split(), "--to", file)
        shutil.copy(file, DATA / "exports")
    call("analyze.py", "gate", "failed", *FAILED_GATE, statuses=[2])
    call("analyze.py", "gate", "failed.csv", *FAILED_GATE)
    (DATA / "json").mkdir(exist_ok=True)
    for name, command in COMMANDS.items():
        command = command.format(judge=(DATA / "judge-url.txt").read_text().strip())
        done = call("analyze.py", *command.split(), "--json", statuses=[0, 1, 3])
        lines = [{"command": command, "status": done.returncode}, *json.loads(done.stdout)]
        (DATA / "json" / f"{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


if __name__ == "__main__":
    assert Path(__file__).resolve().parents[2] != RELEASE, "Put a copy of the release on PYTHONPATH."
    step, scratch = sys.argv[1:]
    os.chdir(scratch)
    {"sweeps": sweeps, "snapshots": snapshots}[step]()
