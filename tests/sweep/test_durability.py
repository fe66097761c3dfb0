"""Nothing is lost or doubled when a sweep is killed, runs out of disk, or has company."""

import errno
import itertools
import os
import re
import subprocess
import sys

import pytest

import coupled
from coupled.store.folder import Store
from tests.fixtures.paths import ROOT


def test_sigkill_at_random_moments():
    arguments = [sys.executable, "-m", "benchmarks.kills", "3", "--questions", "5", "--seed", "1"]
    done = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "| kills | 3 |" in done.stdout and "| samples | 120 |" in done.stdout


@pytest.mark.parametrize("room", [0, 4, 7, 9])
def test_a_full_disk_is_named_and_the_same_command_finishes(launch, small, sweep, study, monkeypatch, room):
    files, fsync = itertools.count(), os.fsync

    def fill_up(descriptor):
        if not os.path.isdir(f"/dev/fd/{descriptor}") and next(files) >= room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        outcome = launch(*small, "quantization=none,rtn8", "hydra/launcher=basic")
    assert outcome.status in (1, 2) and "disk is full" in outcome.err and "Traceback" not in outcome.err
    assert len(Store(study).samples()) >= max(map(int, re.findall(r"(\d+)/12 ", outcome.err)), default=0)
    sweep("quantization=none,rtn8")
    assert coupled.load(study)["score"].count() == Store(study).read("samples", ["run"]).num_rows == 12
    assert not Store(study).damaged()


def test_two_sweeps_on_one_study(launch, small, study, command, monkeypatch):
    """The other sweep does the same work and more, after this one has planned and while it runs."""
    from coupled.engines.native.engine import NativeEngine

    generate = NativeEngine.generate

    def with_company(engine, requests):
        subprocess.run(
            [*command, *small, "seed=1..3", "hydra/launcher=basic"], check=True, capture_output=True
        )
        return generate(engine, requests)

    monkeypatch.setattr(NativeEngine, "generate", with_company)
    assert launch(*small, "seed=0..2", "hydra/launcher=basic").status == 0
    rows = coupled.load(study)
    assert Store(study).read("samples", ["run"]).num_rows == 36
    assert rows["score"].count() == len(rows) == len(rows.drop_duplicates(["seed", "question_id"])) == 24


@pytest.mark.filterwarnings("ignore::coupled.records.errors.Note")
def test_a_damaged_file_is_named_and_its_samples_are_made_again(sweep, study):
    sweep()
    part = next((study / "samples").glob("*.parquet"))
    part.write_bytes(part.read_bytes()[:-20])
    assert part.name in sweep().err
    assert len(Store(study).damaged()) == 1 and coupled.load(study)["score"].count() == 6
