"""Talks to the wandb client, which runs in a process of its own.

The client can wait on a server without limit, also at exit. A process can always be killed, so no
state of the server can hold up a sweep, and the caller never pays for importing wandb.
"""

import json
import os
import queue
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

IN_FLIGHT = 8
_START_SECONDS = 120  # for the import, which no server can slow
Message = dict[str, Any]


class WandbFailure(Exception):
    """The client failed, or made no progress in time."""


class WandbProcess:
    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._replies: queue.Queue[Message] = queue.Queue()
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("wandb_worker.py")), str(IN_FLIGHT)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            env={"WANDB_ERROR_REPORTING": "false", **os.environ},
            start_new_session=True,  # with no terminal, nothing can prompt
        )
        threading.Thread(target=self._listen, daemon=True).start()

    def __enter__(self) -> "WandbProcess":
        return self

    def __exit__(self, *_: object) -> None:
        """Every request that was answered is finished, so nothing is lost by not waiting."""
        with suppress(psutil.Error):
            for service in psutil.Process(self._process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    service.kill()
        with suppress(OSError):
            self._process.stdin.close()  # type: ignore[union-attr]
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self._process.kill()
        self._process.wait()

    def connect(self, mode: str) -> bool:
        """Whether the client is online, with a login that the server accepts. `mode` may be auto."""
        self._receive(_START_SECONDS)
        self._send({"do": "connect", "mode": mode, "timeout": self.timeout, "index": 0})
        return bool(self._receive(self.timeout)["online"])

    def map(self, requests: Iterable[Message]) -> Iterator[tuple[int, Message]]:
        """Each request's index and reply, as they finish. Requests are drawn only as there is room."""
        waiting, numbered = 0, enumerate(requests)
        while True:
            while waiting < IN_FLIGHT and (request := next(numbered, None)):
                self._send({**request[1], "index": request[0]})
                waiting += 1
            if not waiting:
                return
            reply = self._receive(self.timeout)
            waiting -= 1
            yield reply["index"], reply

    def stream(self, request: Message) -> Iterator[Message]:
        """The items of one request that gives many."""
        self._send({**request, "index": 0})
        while "item" in (reply := self._receive(self.timeout)):
            yield reply["item"]

    def _send(self, request: Message) -> None:
        with suppress(OSError):  # if the process has ended, `_receive` says so
            print(json.dumps(request), file=self._process.stdin, flush=True)

    def _receive(self, timeout: float) -> Message:
        try:
            reply = self._replies.get(timeout=timeout)
        except queue.Empty:
            raise WandbFailure(f"wandb made no progress in {timeout:g} s") from None
        if "error" in reply:
            raise WandbFailure(reply["error"].rstrip(". "))
        return reply

    def _listen(self) -> None:
        with suppress(OSError, ValueError), self._process.stdout as lines:  # type: ignore[union-attr]
            for line in lines:
                self._replies.put(json.loads(line))
        self._replies.put({"error": "the wandb client stopped"})
