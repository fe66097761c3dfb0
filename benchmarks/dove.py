"""The peak memory of `analyze.py robustness` on rows in the shape of DOVE_Lite.

python -m benchmarks.dove [--millions 10]
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

MODELS = {"maker/small-1B": 0.45, "maker/medium-3B": 0.55, "maker/large-8B": 0.65}
ROWS_PER_SUBJECT = len(MODELS) * 100 * 3822
READ = "import sys; from coupled.sources.dove import read_dove; read_dove(sys.argv[1], thin=True)"


def write(folder, subjects):
    from benchmarks.simulated.dove import write_lite

    return write_lite(folder, MODELS, [f"subject_{number}" for number in range(subjects)])


def measure(*arguments):
    """A Python process's output, its peak resident memory in GB, and its seconds."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.PIPE, cwd=Path(__file__).parents[1]
    )
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return (
        output,
        usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9,
        time.perf_counter() - start,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=float, default=10)
    subjects = math.ceil(parser.parse_args().millions * 1e6 / ROWS_PER_SUBJECT)
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1) as pool:  # a child's peak starts at its parent's, so this one stays small
            rows = pool.submit(write, folder, subjects).result()
        print("| work | rows | peak memory (GB) | seconds |\n|---|---|---|---|")
        for work, arguments in (
            ("read", ["-c", READ, folder]),
            ("read and analyse", ["analyze.py", "robustness", folder, "--json"]),
        ):
            output, peak, seconds = measure(*arguments)
            print(f"| {work} | {rows:,} | {peak:.2f} | {seconds:.0f} |", flush=True)
    named = {axis["axis"] for axis in json.loads(output)[0]["axes"] if axis["named"]}
    print(f"\nThe planted axis is enumerator. Named: {', '.join(sorted(named)) or 'none'}.")


if __name__ == "__main__":
    main()
