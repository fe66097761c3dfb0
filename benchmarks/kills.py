"""Kill a sweep with SIGKILL at random moments, and check that the same command then finishes it.

    python -m benchmarks.kills 50
    python -m benchmarks.kills 10 --cold

The sweep generates, grades and cross-scores with a tiny random model and a rounded copy. Each round
starts an empty study, kills the sweep, runs it again, and compares the study with one made in peace.

By default the sweep is forked from this process, which has imported torch already, runs its jobs
itself, and saves every 20 ms, so that kills land on writes. `--cold` runs launch.py as a user does,
with two workers and offline wandb, and kills its main process or all of its processes in turn.
"""

import argparse
import atexit
import gc
import importlib
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from coupled.records.errors import collect_notes
from coupled.store.folder import Store
from coupled.sweep.status import STATUS_FILE, read_status

Start = Callable[[Sequence[str]], psutil.Process]
LAUNCH = Path(__file__).parents[1] / "launch.py"


def overrides(model: Path, study: Path, questions: int) -> list[str]:
    return [
        *("model=hf", f"model.path={model}", "quantization=none,rtn6", "cross_score=true", f"out={study}"),
        *("dataset=demo", f"dataset.limit={questions}", "prompt.shots=0", "sampling.max_new_tokens=12"),
        *("seed=0..3", "engine.max_rows=4"),
    ]


def start_cold(arguments: Sequence[str]) -> psutil.Process:
    command = [sys.executable, str(LAUNCH), *arguments, "hydra.launcher.workers=2", "wandb.mode=offline"]
    return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def start_forked(arguments: Sequence[str]) -> psutil.Process:
    from coupled.cli.launch import main as cli
    from coupled.sweep import saver

    if pid := os.fork():
        return psutil.Process(pid)
    status = 70
    try:
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        saver.LONGEST = 0.02
        status = cli.run([*arguments, "hydra/launcher=basic", "wandb.mode=disabled"])
    finally:
        os._exit(status)


def warm_up() -> None:
    """Import what a sweep needs, but start no thread pool, as one would not survive a fork."""
    from coupled.sweep.pool import PRELOAD

    for module in (
        *PRELOAD,
        "coupled.cli.launch.main",
        "coupled.cli.launch.screen",
        "coupled.sweep.sweep",
        "transformers.models.llama",
    ):
        importlib.import_module(module)
    importlib.import_module("numba.core.registry").cpu_target.target_context.refresh()
    gc.freeze()  # spares each fork the walk over all that was imported
    atexit.register(gc.unfreeze)


def kill(process: psutil.Process, everything: bool) -> bool:
    """Says whether the sweep was still running. Workers that are spared must end by themselves."""
    try:
        process.suspend()
        if process.status() == psutil.STATUS_ZOMBIE:
            process.wait()
            return False
        children = process.children(recursive=True)
    except psutil.NoSuchProcess:
        return False
    for victim in [process, *(children if everything else [])]:
        with suppress(psutil.NoSuchProcess):
            victim.kill()
    killed = process.wait() == -signal.SIGKILL
    deadline = time.monotonic() + 60
    while alive := [child for child in children if _is_alive(child)]:
        assert time.monotonic() < deadline, f"processes outlived the sweep: {alive}"
        time.sleep(0.05)
    return killed


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def contents(study: Path) -> dict:
    store = Store(study)
    with collect_notes() as notes:
        samples = {(s.run, s.question_id): s for s in store.samples()}
        written = store.read("samples", ["sample"]).num_rows
        cross = store.cross()
        grader = store.grader("demo")
        ungraded = len(store.ungraded("demo", grader[1])) if grader else len(samples)
    damaged = len(store.damaged()) + len(notes)
    return {"samples": samples, "written": written, "cross": cross, "ungraded": ungraded, "damaged": damaged}


def one_round(start: Start, arguments: list[str], study: Path, moment: float, everything: bool, whole: dict):
    """The counts of what went wrong, or None if the sweep ended before the moment came."""
    shutil.rmtree(study, ignore_errors=True)
    process = start(arguments)
    time.sleep(moment)
    if not kill(process, everything):
        return None
    reported = sum(read_status(file.parent).saved for file in study.glob(f"logs/*/*/{STATUS_FILE}"))
    before = contents(study)
    forced = sum(score.seconds > 0 for score in before["cross"].values())
    status = start(arguments).wait()
    after = contents(study)
    ours, theirs = after["samples"], whole["samples"]
    stage = "in generation" if len(before["samples"]) < len(theirs) else "after generation"
    return Counter(
        {
            "kills": 1,
            f"kills {stage if before['samples'] else 'before the first sample'}": 1,
            "reruns that failed": status != 0,
            "reported as saved, but lost": max(reported - len(before["samples"]) - forced, 0),
            "samples changed by the rerun": sum(ours.get(key) != s for key, s in before["samples"].items()),
            "samples missing": len(theirs.keys() - ours.keys()),
            "samples doubled": after["written"] - len(ours),
            "samples ungraded": after["ungraded"],
            "cross-scores missing": max(len(whole["cross"]) - len(after["cross"]), 0),
            "damaged files": before["damaged"] + after["damaged"],
            "samples": len(ours),
            "samples with other text": sum(s.text != theirs[key].text for key, s in ours.items()),
        }
    )


def measure(count: int, model: Path, folder: Path, cold: bool, seed: int = 0, questions: int = 12) -> Counter:
    start, study = start_cold if cold else start_forked, folder / "study"
    arguments = overrides(model, study, questions)
    if not cold:
        warm_up()
    began = time.monotonic()
    assert start(arguments).wait() == 0, f"the sweep fails unharmed: launch.py {' '.join(arguments)}"
    span, whole = time.monotonic() - began, contents(study)
    chance, totals = random.Random(seed), Counter[str]()
    while totals["kills"] < count:
        moment = chance.uniform(0, span)
        counts = one_round(start, arguments, study, moment, totals["kills"] % 2 == 0, whole)
        if counts is None:
            span = moment
        else:
            totals.update(counts)
    return totals


FAULTS = (
    "reruns that failed",
    "reported as saved, but lost",
    "samples changed by the rerun",
    "samples missing",
    "samples doubled",
    "samples ungraded",
    "cross-scores missing",
    "damaged files",
)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("count", type=int, nargs="?", default=50, help="the number of kills (default: 50)")
    parser.add_argument("--cold", action="store_true", help="start launch.py afresh each time")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--questions", type=int, default=12)
    args = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", NUMBA_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
    from tests.fixtures.checkpoints import make_checkpoint

    with tempfile.TemporaryDirectory() as folder:
        model = make_checkpoint(Path(folder) / "tiny")
        totals = measure(args.count, model, Path(folder), args.cold, args.seed, args.questions)
    stages = sorted(name for name in totals if name.startswith("kills"))
    print("| What | Count |\n|---|---|")
    for name in (*stages, *FAULTS, "samples", "samples with other text"):
        print(f"| {name} | {totals[name]:,} |")
    sys.exit(any(totals[name] for name in FAULTS))


if __name__ == "__main__":
    main()
