"""`make gpu-check`, as far as it runs on a CPU."""

import getpass
import platform

import pytest
import torch

from benchmarks import gpu
from coupled.engines.native import attention_cpu, engine

SMALL = ["--device", "cpu", "--questions", "2", "--tokens", "3"]


def test_models_load_as_in_a_sweep(capsys, monkeypatch):
    loaded, load = [], engine.load_model
    monkeypatch.setattr(engine, "load_model", lambda *args: loaded.append(args) or load(*args))
    assert gpu.main([*SMALL, "--shape", "tiny"]) == 0
    summary = capsys.readouterr().out
    assert loaded and "20 of 20 responses" in summary and "times `generate`" in summary
    assert f"torch {torch.__version__.partition('+')[0]}" in summary


def test_a_faulty_kernel_fails_the_check(capsys, monkeypatch):
    right = attention_cpu.decode
    monkeypatch.setattr(attention_cpu, "decode", lambda *a: right(*a[:4], a[4].clamp(max=32), *a[5:]))
    assert gpu.main([*SMALL, "--shape", "tiny"]) == 1
    summary = capsys.readouterr().out
    assert "| Sampling kernel | passed" in summary and "| Attention kernel | FAILED" in summary
    assert "in float32 | FAILED | Attention runs in plain torch" in summary


def test_the_summary_names_nobody(tiny_llama, capsys, monkeypatch):
    def fail(variant, options):
        raise OSError(f"ada on lab-7 cannot write /home/ada/.triton for {variant.path}\nmore")

    monkeypatch.setattr(engine, "load_model", fail)
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    monkeypatch.setattr(platform, "node", lambda: "lab-7")
    assert gpu.main([*SMALL, "--model", str(tiny_llama)]) == 1
    summary, details = capsys.readouterr()
    assert "| FAILED | OSError: ... on ... cannot write ... for ... |" in summary
    assert "| A sweep | passed" in summary  # in a process of its own
    assert tiny_llama.name not in summary and "/home/ada" in details


@pytest.mark.parametrize(("given", "message"), [("", "no GPU to check"), ("0", "a CUDA build")])
def test_no_usable_gpu_is_said_plainly(capsys, monkeypatch, given, message):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", given)
    assert gpu.main([]) == 2
    assert message in capsys.readouterr().err
