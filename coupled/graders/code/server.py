"""The process that runs programs, one fork each. It is a script that needs only the standard library.

It starts as a clean interpreter with an empty environment, so a program inherits nothing from the
caller. A line of JSON on standard input is a program, and a line on standard output is its outcome.
When standard input closes, the program in hand is killed and the server ends.
"""

import builtins
import contextlib
import importlib
import json
import os
import random
import resource
import runpy
import select
import shutil
import signal
import sys
import time
import types
from collections.abc import Callable
from typing import Any, NoReturn

MAX_FILE_BYTES = 16 * 2**20
PATIENCE = 6  # a program that sleeps, or waits for a core, gets this many timeouts of wall clock
# Imported once here, so that no program pays for them.
COMMON = "bisect collections copy decimal fractions functools hashlib heapq itertools math re string typing"


def main() -> None:
    settings = json.loads(sys.argv[1])
    sys.argv = ["solution.py"]
    sys.path += settings["packages"]
    for name in COMMON.split():
        importlib.import_module(name)
    builtins.exit = builtins.quit = sys.exit  # type: ignore[assignment]
    scratch = settings["scratch"]
    confine = None
    if settings["method"] != "none":
        guards = runpy.run_path(os.path.join(os.path.dirname(__file__), "guards.py"))
        confine = guards["prepare"](settings["readable"], scratch, settings["method"] == "landlock")
    with open(0, "rb", closefd=False) as requests:  # sys.stdin stays untouched, for the programs
        for line in requests:
            outcome = supervise(json.loads(line), scratch, confine)
            os.write(1, f"{outcome}\n".encode())
            for entry in os.scandir(scratch):
                (shutil.rmtree if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)


def supervise(job: dict[str, Any], scratch: str, confine: Callable[[], None] | None) -> str:
    """A program passes only if it sends the proof that its tests ended. Its exit status proves nothing.

    The timeout counts processor time, so that a verdict does not depend on the machine's load.
    """
    proof = os.urandom(16)
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        run_child(job, scratch, confine, writer, proof)
    os.close(writer)
    deadline, received, outcome = time.monotonic() + PATIENCE * job["timeout"], b"", "failed"
    while len(received) <= len(proof):
        ready, _, _ = select.select([reader, 0], [], [], max(deadline - time.monotonic(), 0))
        if reader not in ready:
            outcome = "timeout"
            break
        if not (more := os.read(reader, 64)):
            break
        received += more
    for kill in (os.kill, os.killpg):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os.close(reader)
    if received == b"+" + proof:
        return "passed"
    if outcome == "timeout" or status == -signal.SIGPROF:
        return "timeout"
    if not received:
        sys.exit("the limits could not be set")  # never blame a program for that
    return "killed" if status == -signal.SIGKILL else "failed"


def run_child(
    job: dict[str, Any], scratch: str, confine: Callable[[], None] | None, pipe: int, proof: bytes
) -> NoReturn:
    write, leave = os.write, os._exit  # the program may replace these in their module
    try:
        os.setsid()
        os.chdir(scratch)
        nothing = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(nothing, stream)
        limit(resource.RLIMIT_CPU, int(job["timeout"] * (os.cpu_count() or 1)) + 2)  # if the server dies
        limit(resource.RLIMIT_FSIZE, MAX_FILE_BYTES)
        limit(resource.RLIMIT_CORE, 0)
        limit(resource.RLIMIT_NOFILE, 256)
        if sys.platform == "linux":
            limit(resource.RLIMIT_AS, job["memory_mb"] * 2**20)
        if confine:
            confine()
        write(pipe, b"+")
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_PROF, job["timeout"])
        run_tests(**job["program"])
        write(pipe, proof)
    finally:
        leave(0)


def limit(kind: int, most: int) -> None:
    hard = resource.getrlimit(kind)[1]
    most = most if hard == resource.RLIM_INFINITY else min(most, hard)
    resource.setrlimit(kind, (most, most))


def run_tests(context: str, code: str, test: str, entry_point: str) -> None:
    """The tests get their own names, so that a reply's `check` or `abs` cannot stand in for theirs."""
    random.seed(0)
    solution = sys.modules["solution"] = types.ModuleType("solution")
    names = vars(solution)
    exec(compile(context, "prompt.py", "exec"), names)
    names.pop(entry_point, None)
    given = dict(names)
    exec(compile(code, "solution.py", "exec"), names)
    own = {name: value for name, value in names.items() if not hasattr(builtins, name)}
    tests = {name: value for name, value in (own | given).items() if name != "check"}
    tests["__name__"] = "__main__"  # or asserts under a main guard would be skipped
    candidate = tests[entry_point] = names[entry_point]
    exec(compile(test, "test.py", "exec"), tests)
    if tests.get("check", candidate) is not candidate:
        tests["check"](candidate)


if __name__ == "__main__":
    main()
