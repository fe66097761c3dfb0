import gc
import socket
from typing import NamedTuple

import pytest
from huggingface_hub import constants

from coupled.cli.analyze.main import run as run_analyze
from coupled.cli.launch.main import run as run_launch
from tests.released.stored import load_group, unpack


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def released(tmp_path, monkeypatch):
    """Works in a fresh folder with the studies `study` and `failed`, their inputs and their exports."""
    monkeypatch.chdir(unpack(tmp_path))
    return tmp_path


@pytest.fixture
def released_wandb(wandb_server):
    """A stand-in server that holds the groups `GROUP` and `FAILED_GROUP`."""
    return load_group(load_group(wandb_server, "study"), "failed")


@pytest.fixture
def offline(tmp_path_factory, monkeypatch):
    """No model is in the hub's cache, and a try at the network fails the test."""
    empty, tries = str(tmp_path_factory.mktemp("hub")), []

    def refuse(*arguments, **_):
        tries.append(arguments)
        raise OSError("This test has no network.")

    monkeypatch.setattr(constants, "HF_HUB_CACHE", empty)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setenv("HF_HUB_CACHE", empty)  # these two are for worker processes
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    yield
    assert not tries


def _command(run, capsys):
    def call(*arguments):
        capsys.readouterr()
        gc.freeze()  # Hydra makes much garbage, and each collection would walk all that other tests imported
        try:
            return Outcome(run(arguments), *capsys.readouterr())
        finally:
            gc.unfreeze()

    return call


@pytest.fixture
def launch(released, capsys):
    return _command(run_launch, capsys)


@pytest.fixture
def analyze(released, capsys):
    return _command(run_analyze, capsys)
