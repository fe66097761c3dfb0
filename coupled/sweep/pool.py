"""Run calls in processes of their own, one at a time on each worker, and leave no process behind."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import forkserver
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import cloudpickle
import psutil

from coupled.sweep.devices import Worker

GRACE_SECONDS = 10  # for a job that is told to stop to save what it holds
PRELOAD = [
    "coupled.sweep.worker",
    "coupled.engines.native.engine",
    "coupled.sampling.cpu",
    "transformers.modeling_utils",
]


@dataclass(frozen=True)
class Call:
    function: Callable[[], object]
    log: Path  # takes the process's output


def run_calls(
    calls: Sequence[Call], workers: Sequence[Worker], preload: Sequence[str] = ()
) -> list[str | None]:
    """Start the calls in order, as workers come free. For each, say why its process failed, or None."""
    context = _context(workers, preload)
    waiting, free = deque(enumerate(calls)), deque(workers)
    running: dict[int, tuple[int, Worker, BaseProcess]] = {}
    problems: list[str | None] = [None] * len(calls)
    try:
        while waiting or running:
            while waiting and free:
                (index, call), worker = waiting.popleft(), free.popleft()
                environment = {**os.environ, **worker.environment()}
                process = context.Process(
                    target=_work, args=(cloudpickle.dumps(call.function), call.log, environment)
                )
                with _environment(worker.environment()):
                    process.start()
                running[process.sentinel] = index, worker, process
            for sentinel in wait(list(running)):
                index, worker, process = running.pop(sentinel)  # type: ignore[arg-type]
                process.join()
                _kill_group(process)
                problems[index] = _describe_exit(process.exitcode)
                free.append(worker)
    finally:
        _stop([process for _, _, process in running.values()])
    return problems


def end_children() -> None:
    """After Ctrl-C: end whatever this process has started, under any launcher."""
    children = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "resource_tracker" not in " ".join(child.cmdline()):  # it cleans up, and ends with us
                child.terminate()
                children.append(child)
    for child in psutil.wait_procs(children, timeout=2)[1]:
        with suppress(psutil.Error):
            child.kill()


def _context(workers: Sequence[Worker], preload: Sequence[str]) -> Any:
    """Importing torch takes seconds, so CPU jobs are forked from one process that has done only that.

    A GPU job starts afresh, as an import may open CUDA before the job's devices are set.
    """
    if sys.platform != "linux" or any(worker.gpus for worker in workers):
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([*PRELOAD, *preload])
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # or Ctrl-C during its imports prints a traceback
    try:
        with _environment(workers[0].environment()):
            forkserver.ensure_running()
    finally:
        signal.signal(signal.SIGINT, handler)
    return context


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    """Libraries read their devices and threads on import, which comes before our code in a new process."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def _work(function: bytes, log: Path, environment: dict[str, str]) -> None:
    gc.freeze()  # or each collection walks, and so copies, all that was imported before the fork
    os.setsid()  # a group of its own, so that whatever the job starts can be ended with it
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    threading.Thread(target=_follow_parent, daemon=True).start()
    os.environ.clear()
    os.environ.update(environment)
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    cloudpickle.loads(function)()


def _follow_parent() -> None:
    """A parent that is killed outright cannot stop its jobs, so they watch for that themselves."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


def _stop(processes: Sequence[BaseProcess]) -> None:
    deadline = time.monotonic() + GRACE_SECONDS
    try:
        for process in processes:
            process.terminate()
        for process in processes:
            process.join(max(0, deadline - time.monotonic()))
    finally:  # also on a second Ctrl-C
        for process in processes:
            process.kill()
            _kill_group(process)
            process.join()


def _kill_group(process: BaseProcess) -> None:
    assert process.pid is not None
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def _describe_exit(code: int | None) -> str | None:
    if not code:
        return None
    if code > 0:
        return f"its process ended with status {code}"
    hint = ", as happens when memory runs out" if -code == signal.SIGKILL else ""
    return f"its process was killed by signal {-code} ({signal.strsignal(-code)}){hint}"
