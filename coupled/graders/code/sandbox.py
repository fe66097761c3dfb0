"""Starts the servers that run programs, under the best confinement that this machine offers."""

import json
import os
import queue
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from coupled.records.errors import UserError, note

METHODS = ("bubblewrap", "landlock")  # in order of preference
MAX_WORKERS = 8
SCRATCH_BYTES = 256 * 2**20
SERVER = Path(__file__).resolve().with_name("server.py")


@dataclass(frozen=True)
class Program:
    context: str  # the prompt's imports and helpers
    code: str
    test: str
    entry_point: str


class ServerError(Exception):
    pass


class Server:
    """One server process. `method` is one of METHODS, or "none"."""

    def __init__(self, method: str, timeout: float, memory_mb: int) -> None:
        self.method, self._timeout, self._memory_mb = method, timeout, memory_mb
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, program: Program, timeout: float | None = None) -> str:
        """The outcome: "passed", "failed" or "timeout"."""
        limits = {"timeout": timeout or self._timeout, "memory_mb": self._memory_mb}
        job = json.dumps({"program": asdict(program), **limits}).encode()
        # A second try, as the server ends when it cannot clear up after the program before, and a
        # machine that is short of memory kills processes that are not to blame.
        with suppress(ServerError):
            if (outcome := self._ask(job)) != "killed":
                return outcome
        return self._ask(job).replace("killed", "failed")

    def close(self) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        with process, suppress(BrokenPipeError):
            assert process.stdin
            process.stdin.close()
        if self._scratch:
            with suppress(RecursionError):
                self._scratch.cleanup()

    def _ask(self, job: bytes) -> str:
        process = self._process or self._start()
        assert process.stdin and process.stdout and process.stderr
        with suppress(BrokenPipeError):
            process.stdin.write(job + b"\n")
            process.stdin.flush()
        if outcome := process.stdout.readline().decode().strip():
            return outcome
        reason = process.stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
        self.close()
        raise ServerError(reason or "it ended with no message")

    def _start(self) -> "subprocess.Popen[bytes]":
        python = os.path.realpath(sys.executable)
        sites = [path for path in sys.path if Path(path).name in ("site-packages", "dist-packages")]
        sites += [sysconfig.get_path(name) for name in ("purelib", "platlib")]
        packages = list(dict.fromkeys(map(os.path.realpath, sites)))
        libraries = ["/usr/lib", "/usr/lib64", "/lib", "/lib64", "/etc/ld.so.cache", f"{sys.base_prefix}/lib"]
        libraries += [sysconfig.get_path("stdlib"), str(Path(python).parents[1] / "lib")]
        readable = [path for path in dict.fromkeys([*libraries, *packages]) if os.path.exists(path)]
        self._scratch, scratch, command = None, "/scratch", []
        if self.method == "bubblewrap":
            command = _bubblewrap([*readable, python, str(SERVER.parent)], scratch)
        else:
            self._scratch = tempfile.TemporaryDirectory(prefix="coupled-", ignore_cleanup_errors=True)
            scratch = self._scratch.name
        settings = {"method": self.method, "scratch": scratch, "readable": readable, "packages": packages}
        command += [python, "-S", "-s", "-P", "-B", str(SERVER), json.dumps(settings)]
        environment = {"HOME": scratch, "TMPDIR": scratch, "PYTHONHASHSEED": "0", "PYTHONUTF8": "1"}
        environment |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}
        if "LD_LIBRARY_PATH" in os.environ:  # a cluster's Python often cannot start without it
            environment["LD_LIBRARY_PATH"] = os.environ["LD_LIBRARY_PATH"]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, cwd="/", start_new_session=True
        )
        return self._process


class Sandbox:
    """Runs programs side by side. Making one fails where they cannot be confined, unless `unsafe`."""

    def __init__(self, timeout: float, memory_mb: int, unsafe: bool = False) -> None:
        first = _working_server(timeout, memory_mb, unsafe)
        workers = worker_count()
        self.method = first.method
        self._servers = [*(Server(self.method, timeout, memory_mb) for _ in range(workers - 1)), first]
        self._idle: queue.LifoQueue[Server] = queue.LifoQueue()
        for server in self._servers:
            self._idle.put(server)
        self._threads = ThreadPoolExecutor(workers)

    def run(self, programs: Iterable[Program]) -> list[str]:
        return list(self._threads.map(self._run, programs))

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        for server in self._servers:
            server.close()

    def _run(self, program: Program) -> str:
        server = self._idle.get()
        try:
            return server.run(program)
        except ServerError as error:
            raise UserError(f"The sandbox stopped working: {error}. Run the same command again.") from error
        finally:
            self._idle.put(server)


def worker_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MAX_WORKERS)


def _working_server(timeout: float, memory_mb: int, unsafe: bool) -> Server:
    """A server that has passed a right program, failed a wrong one and, if confined, kept one from a file."""
    reasons = []
    for method in (*METHODS, "none") if unsafe else METHODS:
        server = Server(method, timeout, memory_mb)
        try:
            if sys.platform != "linux" and (method != "none" or os.name != "posix"):
                raise ServerError("it needs Linux")
            _self_test(server)
        except (ServerError, OSError) as error:
            server.close()
            reasons.append(f"{method}: {error}")
            continue
        if method == "none":
            note("Model-written code runs with NO sandbox: it can reach your files and the network.")
        return server
    raise UserError(
        f"Model-written code cannot be run in a sandbox here ({'; '.join(reasons)}). Install bubblewrap and "
        "libseccomp, or use Linux 6.2 or later. On a throwaway machine you can go without: give launch.py "
        "dataset.grader.unsafe=true, or `analyze.py grade` --set unsafe=true."
    )


def _self_test(server: Server) -> None:
    def outcome(body: str) -> str:
        return server.run(Program("", f"def f():\n    {body}", "assert f()", "f"), timeout=60)

    if outcome("return len(bytes(2**20))") != "passed" or outcome("return False") != "failed":
        raise ServerError("a trial program went wrong; is memory_mb too low?")
    with tempfile.NamedTemporaryFile() as outside:
        if server.method != "none" and outcome(f"return open({outside.name!r})") != "failed":
            raise ServerError("a trial program could read a file outside its folder")


def _bubblewrap(readable: list[str], scratch: str) -> list[str]:
    bwrap = shutil.which("bwrap")
    if not bwrap:
        raise ServerError("bwrap is not installed")
    command = [bwrap, "--unshare-all", "--cap-drop", "ALL"]
    for path in readable:
        command += ["--ro-bind", path, path]
    for device in (os.devnull, "/dev/urandom"):
        command += ["--dev-bind", device, device]
    if b"--size" in subprocess.run([bwrap, "--help"], capture_output=True).stdout:  # since version 0.7
        command += ["--size", str(SCRATCH_BYTES)]
    return [*command, "--tmpfs", scratch, "--remount-ro", "/"]
