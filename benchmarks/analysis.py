"""`compare` and the report on a synthetic study of the paper's size, against pandas reading its columns.

python -m benchmarks.analysis [--questions 14042]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

MODELS, SEEDS, MODES = 8, 10, ("coupled", "independent")
PART_QUESTIONS = 100  # a part holds the 2,000 samples of one model on this many questions
REPEATS = 3
READ = """
import sys, pandas as pd
pd.read_parquet(sys.argv[1] + "/samples", columns=["sample", "run", "question_id", "finish_reason", "tokens"])
pd.read_parquet(sys.argv[1] + "/grades", columns=["sample", "answer", "score"])
"""


def write_study(folder, count):
    """Multiple choice with texts of MMLU's length. Parts are written as columns, to save minutes."""
    import numpy as np
    import pyarrow as pa

    from coupled.records.digest import digest
    from coupled.records.question import Question
    from coupled.records.runs import Run, grading_basis
    from coupled.store.folder import Store
    from coupled.store.parts import write_part
    from coupled.store.schemas import SCHEMAS

    rng = np.random.default_rng(0)

    def words(number):
        return " ".join(f"w{word:x}" for word in rng.integers(0, 20_000, number))

    questions = [
        Question(digest(i), words(50), "", tuple(words(8) for _ in "ABCD"), "A", f"subject {i % 57}", place=i)
        for i in range(count)
    ]
    store = Store(folder)
    store.set_questions("mmlu", questions, [question.id for question in questions])
    store.set_grader("mmlu", {"name": "choice"}, "choice-1")
    ids = np.array([question.id for question in questions])
    ease, shared = rng.normal(0.5, 2, (count, 1)), rng.logistic(size=(count, SEEDS))
    for model in range(MODELS):
        runs = [Run(f"model-{model}", "mmlu", mode, seed) for mode in MODES for seed in range(SEEDS)]
        store.add_runs(runs)
        noise = np.hstack([shared, rng.logistic(size=shared.shape)])
        right = ease + 0.05 * model + rng.normal(0, 0.3, ease.shape) + noise > 0
        for start in range(0, count, PART_QUESTIONS):
            own, score = ids[start : start + PART_QUESTIONS], right[start : start + PART_QUESTIONS].ravel()
            size = len(score)
            answer = np.where(score, "A", rng.choice(list("BCD"), size))
            sample = rng.integers(-(2**63), 2**63 - 1, size)
            tokens = pa.FixedSizeListArray.from_arrays(rng.integers(0, 50, 6 * size), 6)
            samples = {
                "sample": sample,
                "run": [run.key for run in runs] * len(own),
                "question_id": own.repeat(len(runs)),
                "prompt_hash": own.repeat(len(runs)),
                "text": np.char.add("The answer is ", answer),
                "token_ids": tokens,
                "logprobs": pa.FixedSizeListArray.from_arrays(-rng.exponential(size=6 * size), 6),
                "top_ids": tokens,
                "label_probabilities": [[]] * size,
                "logprob": -rng.exponential(size=size),
            }
            same = {
                "finish_reason": "stop",
                "chat": True,
                "thinking_open": False,
                "seconds": 0.03,
                "tokens": 6,
            }
            samples |= {name: pa.repeat(value, size) for name, value in same.items()}
            grades = {"sample": sample, "answer": answer, "score": score.astype(float)}
            grades |= {"grader": ["choice-1"] * size, "basis": [grading_basis(questions[0])] * size}
            for kind, columns in (("samples", samples), ("grades", grades)):
                write_part(folder / kind, pa.table(columns).select(SCHEMAS[kind].names).cast(SCHEMAS[kind]))


def measure(*arguments):
    """A fresh Python process's seconds, CPU seconds and peak resident memory in GB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.DEVNULL, cwd=Path(__file__).parents[1]
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=14_042)
    count = parser.parse_args().questions
    with tempfile.TemporaryDirectory() as scratch:
        study, page = Path(scratch, "study"), Path(scratch, "report.html")
        with ProcessPoolExecutor(1) as pool:  # a child's peak starts at its parent's, so this one stays small
            pool.submit(write_study, study, count).result()
        turns = [
            (measure("-c", READ, study), measure("analyze.py", "compare", study)) for _ in range(REPEATS)
        ]
        read, compare = (min(figures) for figures in zip(*turns, strict=True))
        report = measure("analyze.py", "report", study, "--to", page)
        megabytes = page.stat().st_size / 1e6
    print(f"{count * SEEDS * len(MODES) * MODELS:,} samples; whole processes, imports included.\n")
    print("| work | seconds | times pandas | CPU seconds | peak memory (GB) |\n|---|---|---|---|---|")
    for work, figures in (("pandas reads the columns", read), ("compare", compare), ("report", report)):
        seconds, cpu, peak = figures
        print(f"| {work} | {seconds:.1f} | {seconds / read[0]:.1f} | {cpu:.1f} | {peak:.2f} |")
    print(f"\nThe report takes {megabytes:.1f} MB.")


if __name__ == "__main__":
    main()
