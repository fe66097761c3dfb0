import json

import pytest
from omegaconf import OmegaConf

from coupled.tasks.spec import DatasetSpec
from coupled.tasks.task import load_task
from tests.fixtures.paths import ROOT

CONFIGS = ROOT / "conf" / "dataset"


@pytest.fixture(scope="session")
def load():
    """Loads a shipped dataset config, with overrides."""

    def load(config, path=None, **overrides):
        if path:
            overrides["path"] = str(path)
        shipped = OmegaConf.load(CONFIGS / f"{config}.yaml")
        return load_task(OmegaConf.to_object(OmegaConf.merge(DatasetSpec, shipped, overrides)))

    return load


@pytest.fixture
def write(tmp_path):
    """Saves records as JSONL, or a text as it is."""

    def write(content, name="questions.jsonl"):
        text = content if isinstance(content, str) else "".join(json.dumps(row) + "\n" for row in content)
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write
