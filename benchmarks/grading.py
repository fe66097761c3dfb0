"""Grading speed: the sandbox against one fresh interpreter per program, and time against reply length.

python -m benchmarks.grading [--data FOLDER]
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from coupled.files.json_text import read_jsonl
from coupled.graders.code.grader import to_program
from coupled.graders.code.sandbox import worker_count
from coupled.graders.protocol import Reply
from coupled.graders.registry import make_grader
from coupled.records.question import Question

DATA = Path(os.environ.get("COUPLED_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
COPIES = 10
SMALL, LARGE = 125_000, 1_000_000

# A long reply repeats one of these: prose, a model that loops, and what makes careless patterns backtrack.
FILLERS = [
    "She sells 16 - 7 = 9 eggs, so (B) is likely. ",
    "The answer is ",
    "The answer is (A) or 12.\n",
    "A. oak\n",
    "\\boxed{",
    "<think>",
    "```python\ndef f(x):\n",
    "x = (\n",
    "**1",
    "1,",
    "9",
    "[<<",
    " ",
    "\n",
]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def programs(data: Path) -> None:
    """HumanEval's solutions, ten times over. Each copy differs, so that no outcome can be reused."""
    rows = read_jsonl(data / "humaneval" / "test.jsonl")
    cases = [
        (row, f"{row['prompt']}{row['canonical_solution']}\nCOPY = {n}\n")
        for n in range(COPIES)
        for row in rows
    ]
    replies = [Reply(Question(row["task_id"], "", meta=row), f"```python\n{code}```") for row, code in cases]
    assert len(set(map(to_program, replies))) == len(replies)
    scripts = [f"{code}\n{row['test']}\ncheck({row['entry_point']})" for row, code in cases]

    def fresh(*flags: str) -> None:
        def run(script: str) -> None:
            subprocess.run([sys.executable, *flags, "-c", script], check=True, capture_output=True)

        with ThreadPoolExecutor(worker_count()) as pool:
            list(pool.map(run, scripts))

    def ours() -> None:
        with closing(make_grader({"name": "code"})) as grader:
            assert all(grade.score == 1 for grade in grader.grade(replies))

    own = seconds(ours)
    print(f"| {len(cases):,} programs, {worker_count()} at a time | seconds | our share of that |")
    print("|---|---:|---:|")
    print(f"| the code grader, with start-up and extraction | {own:.1f} | 1 |")
    for flags in ([], ["-I", "-S"]):
        theirs, command = seconds(partial(fresh, *flags)), " ".join(["python", *flags])
        print(f"| a fresh `{command}` each, no sandbox | {theirs:.1f} | {own / theirs:.2f} |")
    print()


def long_replies(data: Path) -> None:
    question = Question("q", "", options=("oak", "elm"), target="A", meta={"test": "", "entry_point": "f"})
    rows = read_jsonl(data / "ifeval" / "input.jsonl")
    kinds = {
        kind: given
        for row in rows
        for kind, given in zip(row["instruction_id_list"], row["kwargs"], strict=True)
    }
    question.meta.update(instruction_id_list=list(kinds), kwargs=list(kinds.values()))
    graders = {name: make_grader({"name": name}) for name in ("choice", "number", "text", "instructions")}
    readers = {name: lambda reply, grader=grader: grader.grade([reply]) for name, grader in graders.items()}
    print(
        f"\n| grader | slowest 1 MB reply, seconds | largest growth for {LARGE // SMALL} times the length |"
    )
    print("|---|---:|---:|")
    for name, read in (readers | {"code (extraction)": to_program}).items():
        read(Reply(question, "warm up"))
        times = [
            [
                seconds(partial(read, Reply(question, filler * (size // len(filler)))))
                for size in (SMALL, LARGE)
            ]
            for filler in FILLERS
        ]
        growth = max(large / max(small, 0.01) for small, large in times)  # shorter times are mostly noise
        print(f"| {name} | {max(large for _, large in times):.1f} | {growth:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="the folder with humaneval/ and ifeval/")
    data = parser.parse_args().data
    programs(data)
    long_replies(data)


if __name__ == "__main__":
    main()
