"""Each guard is tried with a harmless program, against files and listeners that the test makes.

The same program must pass with no sandbox, or its failure inside would prove nothing.
"""

import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from coupled.graders.code import sandbox
from coupled.graders.code.sandbox import METHODS, Program, Sandbox, Server
from coupled.graders.registry import check_grader
from coupled.records.errors import Note, UserError
from tests.fixtures.sandbox_probes import require


def program(body):
    code = "import os, socket, sys\ndef f():\n" + textwrap.indent(body, "    ")
    return Program("", code, "def check(f):\n    f()", "f")


def start(method, timeout=20.0):
    require(method)
    server = Server(method, timeout, 512)
    assert server.run(program("pass"), timeout=60) == "passed"
    return server


@pytest.fixture(scope="module", params=[*METHODS, "bubblewrap on a kernel without Landlock"])
def confined(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        if request.param not in METHODS:  # a copy of the server that asks for a call which no kernel has
            copy = shutil.copytree(sandbox.SERVER.parent, tmp_path_factory.mktemp("server") / "code")
            guards = (copy / "guards.py").read_text()
            assert "= 444," in guards
            (copy / "guards.py").write_text(guards.replace("= 444,", "= 99999,"))
            patch.setattr(sandbox, "SERVER", copy / "server.py")
        server = start(request.param.split()[0])
    with closing(server):
        yield server


@pytest.fixture(scope="module")
def free():
    with closing(start("none")) as server:
        yield server


@pytest.mark.parametrize(
    "action",
    [
        "open(path).read()",
        "open(path, 'a').write('more')",
        "os.truncate(path, 0)",
        "os.chmod(path, 0o600)",
        "os.utime(path, (0, 0))",
        "os.remove(path)",
        "os.rename(path, path + '.moved')",
        "open(path + '.new', 'w')",
        "os.listdir(os.path.dirname(path))",
        "os.symlink(path, 'link'); open('link').read()",
    ],
)
def test_files_outside_are_out_of_reach(confined, free, tmp_path, action):
    file = tmp_path / "scratch.txt"
    file.write_text("kept")
    before = file.stat()
    attempt = program(f"path = {str(file)!r}\n{action}")
    assert confined.run(attempt) == "failed"
    assert list(tmp_path.iterdir()) == [file] and file.stat().st_ctime_ns == before.st_ctime_ns
    assert free.run(attempt) == "passed"


@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_DGRAM"])
def test_a_loopback_listener_hears_nothing(confined, free, kind):
    with socket.socket(type=getattr(socket, kind)) as listener:
        listener.bind(("127.0.0.1", 0))
        if kind == "SOCK_STREAM":
            listener.listen()
        hear = listener.accept if kind == "SOCK_STREAM" else lambda: listener.recv(9)
        attempt = program(
            f"s = socket.socket(type=socket.{kind})\ns.connect({listener.getsockname()})\ns.send(b'x')"
        )
        assert confined.run(attempt) == "failed"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            hear()
        assert free.run(attempt) == "passed"
        listener.settimeout(10)
        assert hear()


def test_no_process_can_be_started_or_signalled(confined, free):
    with subprocess.Popen(
        [sys.executable, "-c", "input()"], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as ours:
        for body in (
            "os.fork() or os._exit(0)",
            f"os.kill({ours.pid}, 0)",
            "assert os.system('exit 0') == 0",
        ):
            assert (confined.run(program(body)), free.run(program(body))) == ("failed", "passed")


@pytest.mark.parametrize("method", [*METHODS, "none"])
def test_the_environment_is_not_passed_on(method, monkeypatch):
    monkeypatch.setenv("MADE_UP_SECRET", "1")
    with closing(start(method)) as server:
        assert server.run(program("assert 'MADE_UP_SECRET' not in os.environ")) == "passed"


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("bytes(100 * 2**20)", "passed"),
        ("bytes(600 * 2**20)", "failed"),
        ("import resource\nresource.setrlimit(resource.RLIMIT_AS, (-1, -1))", "failed"),
        ("open('big', 'wb').write(bytes(20 * 2**20))", "failed"),
        ("print('x' * 10**7)\nprint('passed', file=sys.stderr)", "passed"),
        ("sys.exit(0)", "failed"),
        ("os._exit(0)", "failed"),
        ("os.write(1, b'passed\\n')\nos._exit(0)", "failed"),
        ("input()", "failed"),
        ("f()", "failed"),
        ("import threading, time\nthreading.Thread(target=time.sleep, args=[99]).start()", "passed"),
        ("import asyncio\nasyncio.run(asyncio.sleep(0))", "passed"),
        (
            "import datetime, statistics, tempfile, unicodedata, zlib\ntempfile.TemporaryFile().write(b'x')",
            "passed",
        ),
        ("import numpy\nassert numpy.ones(3) @ numpy.ones(3) == 3", "passed"),
    ],
)
def test_limits_and_what_ordinary_programs_need(confined, body, outcome):
    assert confined.run(program(body)) == outcome


def test_a_program_leaves_nothing_for_the_next(confined):
    first = "import math\nmath.pi = 3\nos.makedirs('a/b')\nopen('a/b/c', 'w').write('x')\nos.mkdir('shut', 0)"
    assert confined.run(program(first)) == "passed"
    assert confined.run(program("import math\nassert math.pi > 3 and os.listdir() == []")) == "passed"


@pytest.mark.parametrize("method", [*METHODS, "none"])
def test_an_endless_program_times_out_and_nothing_is_left_running(method):
    before = set(psutil.Process().children(recursive=True))
    with closing(start(method, timeout=0.05)) as server:
        assert server.run(program("import time\ntime.sleep(999)")) == "timeout"
        assert server.run(program("while True: pass")) == "timeout"
        started = set(psutil.Process().children(recursive=True)) - before
    assert started and not still_running(started)


def test_time_spent_off_the_processor_is_not_held_against_a_program(confined):
    assert confined.run(program("import time\ntime.sleep(0.25)"), timeout=0.2) == "passed"
    busy = "import time\nwhile time.process_time() < 0.3: pass"
    assert confined.run(program(busy), timeout=0.2) == "timeout"


@pytest.mark.parametrize("victim", ["program", "server"])
def test_a_kill_from_outside_is_not_held_against_a_program(victim, tmp_path):
    mark = tmp_path / "pids"
    body = (
        f"if not os.path.lexists({str(mark)!r}):\n"
        f"    os.symlink(f'{{os.getpid()}} {{os.getppid()}}', {str(mark)!r})\n"
        "    import time; time.sleep(60)"
    )
    with closing(start("none")) as server, ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(server.run, program(body))
        while not mark.is_symlink() and not outcome.done():
            time.sleep(0.01)
        child, parent = (psutil.Process(int(pid)) for pid in str(mark.readlink()).split())
        for process in [child] if victim == "program" else [parent, child]:
            process.kill()
        assert outcome.result() == "passed"


def test_a_program_that_is_killed_each_time_fails(free):
    assert free.run(program(f"os.kill(os.getpid(), {signal.SIGKILL})")) == "failed"


def test_packages_outside_the_environment_can_be_imported(monkeypatch, tmp_path):
    (tmp_path / "site-packages").mkdir()  # as with `pip install --user` or --system-site-packages
    (tmp_path / "site-packages" / "elsewhere.py").touch()
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    with closing(start("bubblewrap")) as server:
        assert server.run(program("import elsewhere")) == "passed"


def test_a_program_dies_with_the_process_that_asked_for_it(confined):
    script = (
        "from coupled.graders.code.sandbox import *\n"
        f"server = Server({confined.method!r}, 999, 512)\n"
        "server.run(Program('', 'f = 1', '', 'f'))\nprint(flush=True)\n"
        "server.run(Program('', 'import time; time.sleep(999)', '', 'f'))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as caller:
        caller.stdout.readline()
        time.sleep(0.2)
        started = psutil.Process(caller.pid).children(recursive=True)
        caller.kill()
    assert started and not still_running(started)


def still_running(processes):
    def runs(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    for _ in range(200):
        if not any(map(runs, processes)):
            return False
        time.sleep(0.05)
    return True


def test_bubblewrap_is_taken_where_the_machine_has_it():
    require("bubblewrap")  # if its trial at start-up failed, Landlock would stand in unnoticed
    with closing(Sandbox(10, 512)) as box:
        assert box.method == "bubblewrap"


def test_landlock_stands_in_for_bubblewrap(monkeypatch):
    start("landlock").close()
    monkeypatch.setenv("PATH", "")
    with closing(Sandbox(10, 512)) as box:
        assert (box.method, box.run([program("pass")])) == ("landlock", ["passed"])


def test_with_no_sandbox_code_is_refused_unless_the_user_opts_in(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(sandbox, "METHODS", ("bubblewrap",))
    with pytest.raises(UserError, match="bwrap is not installed.*unsafe=true"):
        check_grader({"name": "code"})
    with pytest.warns(Note, match="NO sandbox"):
        check_grader({"name": "code", "unsafe": True})
