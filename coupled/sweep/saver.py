"""Saves a job's results as they come, from a thread, so that a slow step never holds back finished ones."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

# A crash costs at most a tenth of the time spent so far, and a long job writes few files.
SHARE, SHORTEST, LONGEST = 0.1, 0.5, 60.0


class Saver(Generic[T]):
    """`save` gets a batch of results, and the seconds that have passed while they were made."""

    def __init__(self, save: Callable[[list[T], float], None]) -> None:
        self._save = save
        self._held: list[T] = []
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._keep_saving, daemon=True)
        self._error: BaseException | None = None
        self._start = self._charged = self._latest = time.monotonic()

    def add(self, result: T) -> None:
        if self._error:
            raise self._error
        with self._lock:
            self._held.append(result)
            self._latest = time.monotonic()

    def __enter__(self) -> "Saver[T]":
        self._thread.start()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        """Saves the rest, also when the job has failed or has been told to stop."""
        self._stop.set()
        self._thread.join()
        if self._error and kind is None:
            raise self._error

    def _keep_saving(self) -> None:
        try:
            while not self._stop.wait(min(max(SHARE * (time.monotonic() - self._start), SHORTEST), LONGEST)):
                self._flush()
            self._flush()
        except BaseException as error:
            self._error = error

    def _flush(self) -> None:
        with self._lock:
            batch, self._held = self._held, []
            seconds, self._charged = self._latest - self._charged, self._latest
        if batch:
            self._save(batch, seconds)
