"""One progress bar for all the jobs of a phase, wherever they run."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from coupled.display.terminal import print_notes
from coupled.sweep.status import Status, read_status

POLL_SECONDS = 0.5
LOG_SECONDS = 30  # between lines, where the output is a file and not a terminal


class _Bar(tqdm):
    monitor_interval = 0  # we have a thread of our own


@contextmanager
def show_progress(title: str, folders: Sequence[Path], total: int, shown: set[str]) -> Iterator[None]:
    """Follow the jobs' status files. The bar counts only what has been saved.

    A job's note is printed above the bar as it comes, unless it is in `shown`, which it then joins.
    """
    _Bar.set_lock(threading.RLock())
    bar = _Bar(
        desc=title,
        total=total,
        unit=" samples",
        smoothing=0,
        miniters=0,
        dynamic_ncols=True,
        mininterval=POLL_SECONDS if sys.stderr.isatty() else LOG_SECONDS,
    )
    statuses = dict.fromkeys(folders, Status())
    stop = threading.Event()

    def refresh() -> None:
        statuses.update({folder: read_status(folder) for folder, old in statuses.items() if not old.finished})
        notes = dict.fromkeys(text for status in statuses.values() for text in status.notes)
        if new := [text for text in notes if text not in shown]:
            shown.update(new)
            with bar.external_write_mode(sys.stderr):
                print_notes(new)
        ended = sum(status.finished for status in statuses.values())
        bar.set_postfix_str(f"jobs {ended}/{len(folders)}", refresh=False)
        bar.update(sum(status.saved for status in statuses.values()) - bar.n)

    def follow() -> None:
        while not stop.wait(POLL_SECONDS):
            refresh()

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        refresh()
        bar.close()
