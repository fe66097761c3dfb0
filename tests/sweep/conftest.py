import csv
import gc
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from coupled.sweep import cli

ROOT = Path(__file__).parents[2]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def launch(capsys, tmp_path, monkeypatch):
    """Runs launch.py in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        gc.freeze()  # Hydra makes much garbage, and each collection would walk all of torch
        try:
            return Outcome(cli.run(arguments), *capsys.readouterr())
        finally:
            gc.unfreeze()

    return run


@pytest.fixture
def study(tmp_path):
    return tmp_path / "study"


@pytest.fixture
def quiz(tmp_path):
    """Writes a file of multiple-choice questions, and gives its path."""

    def write(count=6, text="What is {} plus one?", answer="B"):
        with (tmp_path / "quiz.csv").open("w", newline="") as file:
            rows = [[text.replace("{}", str(n)), n, n + 1, n + 2, answer] for n in range(count)]
            csv.writer(file).writerows([["question", "A", "B", "C", "answer"], *rows])
        return tmp_path / "quiz.csv"

    return write


@pytest.fixture
def small(tiny_llama, quiz, study):
    """The overrides of a small sweep of a tiny model."""
    model = ["model=hf", f"model.path={tiny_llama}", "model.name=tiny", "sampling.max_new_tokens=6"]
    return [*model, "dataset=file", f"dataset.path={quiz()}", f"out={study}", "wandb.mode=disabled"]


@pytest.fixture
def sweep(launch, small):
    """Runs the small sweep, with its jobs in this process, and expects a status."""

    def run(*arguments, status=0):
        outcome = launch(*small, "hydra/launcher=basic", *arguments)
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture
def loads(monkeypatch):
    """The name of each variant whose weights are loaded in this process."""
    from coupled.engine import engine

    names, load = [], engine.load_model

    def counted(variant, options):
        names.append(variant.name)
        return load(variant, options)

    monkeypatch.setattr(engine, "load_model", counted)
    return names


@pytest.fixture
def command():
    """The start of a command line that runs launch.py in a process of its own."""
    return [sys.executable, str(ROOT / "launch.py")]


@pytest.fixture
def pretend_gpus(tmp_path, monkeypatch):
    """Puts an nvidia-smi on the path that lists four GPUs."""
    script = tmp_path / "bin" / "nvidia-smi"
    script.parent.mkdir()
    lines = "".join(f"echo 'GPU {n}: Pretend (UUID: GPU-{n}abc)'\n" for n in range(4))
    script.write_text("#!/bin/sh\n" + lines)
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{script.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
