"""Launch the jobs of one phase under whichever launcher, and find out how each ended."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hydra.core.utils import JobStatus
from hydra.plugins.launcher import Launcher

from coupled.cli.launch.overrides import literal
from coupled.cli.launch.progress import show_progress
from coupled.sweep.jobs import JOB_FILE, Job, write_job
from coupled.sweep.status import LOG_FILE, Status, read_status, write_status


@dataclass(frozen=True)
class Failure:
    job: str
    reason: str
    log: Path | None = None


@dataclass
class Venue:
    """Where a sweep's jobs run."""

    launcher: Launcher
    folder: Path  # has a numbered folder for each job, with its work, its status and its log
    workers: int  # how many jobs are known to run at once
    hardware: str  # "cpu", "gpu", or "remote gpu" for one that this machine cannot look at
    launched: int = 0
    notes: set[str] = field(default_factory=set)  # of the jobs so far; each has been shown once


def launch_phase(venue: Venue, title: str, jobs: Sequence[Job]) -> list[Failure]:
    if not jobs:
        return []
    launcher, folder, first_number = venue.launcher, venue.folder, venue.launched
    venue.launched += len(jobs)
    folders = [folder / str(first_number + index) for index in range(len(jobs))]
    overrides = []
    for job, home in zip(jobs, folders, strict=True):
        write_job(job, home / JOB_FILE)
        write_status(home, Status())
        overrides.append([*job.overrides, f"job={literal(str(home / JOB_FILE))}"])
    try:
        with show_progress(title, folders, sum(job.size for job in jobs), venue.notes):
            reasons = _launch(launcher, overrides, first_number)
    finally:
        for home in folders:  # these hold every prompt, and the next sweep writes its own
            (home / JOB_FILE).unlink(missing_ok=True)
    failures = []
    for job, home, reason in zip(jobs, folders, reasons, strict=True):
        status = read_status(home)
        if status.error or (reason and not status.finished):
            log = home / LOG_FILE
            failures.append(Failure(job.name, status.error or str(reason), log if log.exists() else folder))
    return failures


def _launch(launcher: Launcher, overrides: list[list[str]], first_number: int) -> list[str | None]:
    """For each job, what the launcher holds against it."""
    try:
        with _submitit_jobs(launcher) as submitted:
            returns = launcher.launch(overrides, initial_job_idx=first_number)
    except Exception as error:  # joblib and submitit raise when a job's process dies
        if not submitted:
            return [_describe(error)] * len(overrides)
        return [_wait_for(job) for job in submitted]
    return [None if each.status == JobStatus.COMPLETED else _describe(each._return_value) for each in returns]


@contextmanager
def _submitit_jobs(launcher: Launcher) -> Iterator[list[Any]]:
    """Get hold of the jobs that submitit's launcher starts.

    It keeps them to itself, gives up on all at the first that dies, and leaves them running on Ctrl-C.
    """
    submitted: list[Any] = []
    if "submitit" not in type(launcher).__module__:
        yield submitted
        return
    import submitit
    from submitit import AutoExecutor

    class Tracked(AutoExecutor):
        def map_array(self, *arguments: Any) -> Any:
            submitted.extend(super().map_array(*arguments))
            return list(submitted)

    submitit.AutoExecutor = Tracked  # type: ignore[misc]
    try:
        yield submitted
    except KeyboardInterrupt:
        _cancel(submitted)
        raise
    finally:
        submitit.AutoExecutor = AutoExecutor  # type: ignore[misc]


def _wait_for(job: Any) -> str | None:
    try:
        outcome = job.results()[0]
    except Exception as error:
        return f"submitit job {job.job_id} did not finish ({type(error).__name__}; see {job.paths.stderr})"
    return None if outcome.status == JobStatus.COMPLETED else _describe(outcome._return_value)


def _cancel(jobs: Sequence[Any]) -> None:
    for job in jobs:
        with suppress(OSError):
            job.cancel(check=False)


def _describe(error: BaseException) -> str:
    text = str(error).strip().partition("\n")[0]
    return text if isinstance(error, ChildProcessError) else f"{type(error).__name__}: {text}"
