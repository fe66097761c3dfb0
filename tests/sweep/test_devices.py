import pytest

from coupled.records.errors import UserError
from coupled.sweep.devices import make_workers


def gpus(*arguments):
    return [slot.environment()["CUDA_VISIBLE_DEVICES"] for slot in make_workers(*arguments)]


def test_gpus_are_dealt_to_slots(pretend_gpus):
    assert gpus("auto", 1, 1) == ["0", "1", "2", "3"]
    assert gpus("auto", 2, 1) == ["0,1", "2,3"]
    assert gpus([3, 1], 1, 1) == ["3", "1"]
    assert gpus(2, 1, 1) == ["2"]
    assert gpus("cpu", 1, 2) == gpus("auto", 1, 2, "cpu") == ["", ""]


def test_only_visible_gpus_are_used(pretend_gpus, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,GPU-3a,7,0")
    assert gpus("auto", 1, 1) == ["2", "GPU-3a"]
    assert gpus([1], 1, 1) == ["GPU-3a"]


def test_cpu_workers_divide_the_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "12")
    assert [slot.threads for slot in make_workers("cpu", 1, 3)] == [4, 4, 4]
    assert "OMP_NUM_THREADS" not in make_workers("cpu", 1, 1)[0].environment()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([4], 1, 1), "GPU 4, which does not exist"),
        (([-1], 1, 1), "does not exist"),
        (([0, 0], 1, 1), "distinct"),
        (("cuda", 1, 1), "must be auto"),
        (("auto", 5, 1), "there are 4 GPUs"),
        (([0], 2, 1), "there are 1 GPUs"),
        (("auto", 0, 1), "1 or more"),
        (("auto", 1, 2), "counts CPU workers"),
        (("cpu", 1, 1, "cuda"), "engine.device is cuda"),
    ],
)
def test_impossible_devices_are_refused(pretend_gpus, arguments, message):
    with pytest.raises(UserError, match=message):
        make_workers(*arguments)
