"""What the speed benchmarks share: a clock, a name for the machine, and a Markdown table."""

import os
import platform
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

DATA = Path(os.environ.get("COUPLED_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The shortest of the repeats, as other work on the machine only ever adds time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    name = next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine())
    vectors = torch.backends.cpu.get_cpu_capability()
    return f"{name}, {vectors}, {torch.get_num_threads()} threads, torch {torch.__version__}"


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
    print(flush=True)
