"""A GPU that torch cannot use, with torch's answers faked as its source gives them."""

import re
from unittest.mock import Mock

import pytest
import torch

from coupled.engines.hardware import resolve_device, resolve_dtype
from coupled.records.errors import Note, UserError, collect_notes
from coupled.records.generation import EngineOptions

CU130 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
CU126 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90a"]
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12040). Please update your driver"


@pytest.fixture
def cards(monkeypatch, tmp_path):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))  # which has no nvidia-smi

    def fake(*capabilities, built=CU130):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index=0: capabilities[index])
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)

    return fake


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_an_old_driver_is_explained(cards, monkeypatch, device):
    cards((8, 0))
    monkeypatch.setattr(torch.cuda, "get_device_capability", Mock(side_effect=RuntimeError(OLD_DRIVER)))
    with pytest.raises(UserError, match=r"(?s)too old \(found version 12040\)\..*whl/cu126.*device=cpu"):
        resolve_dtype(EngineOptions(device=device))
    assert resolve_dtype(EngineOptions(device="cpu")) == "float32"


@pytest.mark.parametrize(("card", "built"), [((7, 0), CU130), ((12, 0), CU126)])
def test_a_card_that_torch_has_no_code_for_is_refused(cards, card, built):
    cards(card, built=built)
    with pytest.raises(UserError, match=f"compute capability {card[0]}.0"):
        resolve_device(EngineOptions())


@pytest.mark.parametrize(
    ("present", "built", "dtype"),
    [
        ([(7, 5)], CU130, "float16"),
        ([(8, 9)], CU130, "bfloat16"),
        ([(13, 0)], CU130, "bfloat16"),
        ([(7, 0)], CU126, "float16"),
        ([(9, 0)], CU126, "bfloat16"),
        ([(9, 0), (6, 1)], CU130, "bfloat16"),  # the jobs need not use the old one
        ([(9, 4)], ["gfx942"], "bfloat16"),
        ([], CU130, "float32"),
    ],
)
def test_a_machine_that_works_is_let_through(cards, present, built, dtype):
    cards(*present, built=built)
    assert resolve_dtype(EngineOptions()) == dtype


@pytest.mark.parametrize("sign", ["the job's environment", "nvidia-smi"])
def test_a_gpu_that_torch_does_not_see_gives_a_cpu_run_with_a_note(cards, monkeypatch, tmp_path, sign):
    cards()
    if sign == "nvidia-smi":
        (tmp_path / sign).write_text("#!/bin/sh\necho 'GPU 0: Pretend (UUID: GPU-0abc)'\n")
        (tmp_path / sign).chmod(0o755)
    else:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    with pytest.warns(Note, match="torch sees none"):
        assert resolve_device(EngineOptions()) == "cpu"
    for hidden in ("", "-1", "NoDevFiles"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", hidden)
        with collect_notes() as notes:
            assert resolve_device(EngineOptions()) == "cpu" and not notes


def test_the_tests_get_the_triton_that_a_gpu_user_gets(pytestconfig):
    """A new torch needs a new pair here, from the metadata of its wheel on PyPI."""
    pins = re.findall(r"(?:torch|triton)==([\d.]+)", (pytestconfig.rootpath / "Makefile").read_text())
    assert pins == ["2.13.0", "3.7.1"]
