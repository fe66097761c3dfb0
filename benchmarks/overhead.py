"""The share of a sweep's time that is spent outside the model, and how time and memory grow.

    python -m benchmarks.overhead

Runs launch.py three times as a user does, with offline wandb: a small sweep, one with ten times the
questions, and one with ten times the seeds. Time in the model is the sum of the stored samples'
seconds. All the rest is outside: imports, config, loading, grading, the comparison and wandb.
Memory is the peak of the proportional set size, summed over all of the sweep's processes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from coupled.store.folder import Store

ROOT = Path(__file__).parents[1]


def memory(pid: int) -> int:
    total = 0
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        for each in [process, *process.children(recursive=True)]:
            info = each.memory_full_info()
            total += getattr(info, "pss", info.rss)
    return total


def measure(arguments: list[str], questions: int, seeds: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        sizes = [f"dataset.limit={questions}", f"seed=range({seeds})", f"out={folder}", "wandb.mode=offline"]
        began, peak = time.monotonic(), 0
        sweep = subprocess.Popen(
            [sys.executable, ROOT / "launch.py", *arguments, *sizes], stdout=output, stderr=output
        )
        while sweep.poll() is None:
            peak = max(peak, memory(sweep.pid))
            with suppress(subprocess.TimeoutExpired):
                sweep.wait(1)
        seconds = time.monotonic() - began
        if sweep.returncode:
            output.seek(0)
            sys.exit(output.read())
        samples = Store(folder).samples()
    return {
        "samples": len(samples),
        "seconds": seconds,
        "model": sum(s.seconds for s in samples),
        "peak": peak,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    default_data = os.environ.get("COUPLED_TEST_DATA", ROOT.parent / "shared" / "data")
    parser.add_argument("--data", type=Path, default=default_data, help="the folder with gsm8k/test.jsonl")
    parser.add_argument("--questions", type=int, default=16)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument(
        "overrides", nargs="*", help="more overrides for launch.py, such as model=smollm/360m"
    )
    args = parser.parse_args()
    file = args.data / "gsm8k" / "test.jsonl"
    source = [f"dataset.path='{file}'"] if file.exists() else []
    arguments = ["dataset=gsm8k", *source, "sampling.max_new_tokens=64", *args.overrides]
    measure(arguments, 1, 1)  # downloads, and compiles the kernels
    print("| Questions | Seeds | Seconds | Outside the model | Time ratio | Peak GB | Memory ratio |")
    print("|---|---|---|---|---|---|---|")
    base = None
    for questions, seeds in ((1, 1), (10, 1), (1, 10)):
        questions, seeds = questions * args.questions, seeds * args.seeds
        result = measure(arguments, questions, seeds)
        base = base or result
        outside = result["seconds"] - result["model"]
        print(
            f"| {questions} | {seeds} | {result['seconds']:.0f} "
            f"| {outside:.0f} s, {outside / result['seconds']:.1%} "
            f"| {result['seconds'] / base['seconds']:.1f} | {result['peak'] / 1e9:.2f} "
            f"| {result['peak'] / base['peak']:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
