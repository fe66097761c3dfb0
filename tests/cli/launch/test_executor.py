import io
import sys
import time
from types import SimpleNamespace

from hydra.core.utils import JobReturn, JobStatus

from coupled.cli.launch import executor as phase
from coupled.records.errors import collect_notes
from coupled.sweep.status import Status, write_status


def test_a_note_is_shown_once_on_a_line_of_its_own_while_its_job_runs(tmp_path, monkeypatch):
    screen, in_time = io.StringIO(), []
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(phase, "write_job", lambda job, path: path.parent.mkdir())

    def launch(overrides, initial_job_idx):
        for number in range(initial_job_idx, initial_job_idx + len(overrides)):
            write_status(tmp_path / str(number), Status(notes=["Memory is low."]))
            deadline = time.monotonic() + 10
            while "Memory is low." not in screen.getvalue() and time.monotonic() < deadline:
                time.sleep(0.01)
            in_time.append("Memory is low." in screen.getvalue())
            write_status(tmp_path / str(number), Status(1, True, notes=["Memory is low.", f"Last {number}."]))
        return [JobReturn(status=JobStatus.COMPLETED) for _ in overrides]

    venue = phase.Venue(SimpleNamespace(launch=launch), tmp_path, 1, "cpu")
    job = SimpleNamespace(name="m", overrides=[], size=1)
    with collect_notes() as later:
        phase.launch_phase(venue, "generate", [job, job])
        phase.launch_phase(venue, "cross-score", [job])
    assert all(in_time) and not later
    notes = [line for line in screen.getvalue().splitlines() if "note" in line]
    assert notes == ["note: Memory is low.", "note: Last 0.", "note: Last 1.", "note: Last 2."]
