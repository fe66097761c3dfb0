"""Divide a machine into workers, each of which runs one job at a time."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from coupled.engines.hardware import visible_gpus
from coupled.records.errors import UserError


@dataclass(frozen=True)
class Worker:
    gpus: tuple[str, ...] | None  # as CUDA_VISIBLE_DEVICES names them; None leaves that as it is
    threads: int | None  # None leaves the number to torch, or to the user's environment

    def environment(self) -> dict[str, str]:
        names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS") if self.threads else ()
        devices = {} if self.gpus is None else {"CUDA_VISIBLE_DEVICES": ",".join(self.gpus)}
        return devices | dict.fromkeys(names, str(self.threads))


def make_workers(
    devices: object, gpus_per_job: int, workers: int, engine_device: str = "auto"
) -> list[Worker]:
    """`devices` is "auto", "cpu", or indices into the visible GPUs, as torch counts them."""
    for name, number in (("gpus_per_job", gpus_per_job), ("workers", workers)):
        if not isinstance(number, int) or number < 1:
            raise UserError(f"hydra.launcher.{name} must be a whole number, 1 or more, not {number!r}.")
    gpus = _choose_gpus("cpu" if devices == "auto" and engine_device == "cpu" else devices)
    if engine_device == "cuda" and not gpus and (devices == "cpu" or workers > 1):
        raise UserError(
            "engine.device is cuda, but the launcher is set to CPU workers. Leave one of them out."
        )
    if gpus_per_job > max(len(gpus), 1):
        raise UserError(
            f"hydra.launcher.gpus_per_job is {gpus_per_job}, but there are {len(gpus)} GPUs to use. "
            "Lower it, or make more GPUs visible."
        )
    if not gpus:
        # A GPU that nvidia-smi does not list is still torch's to find, if only one job will take it.
        return [Worker(None if devices == "auto" and workers == 1 else (), _threads_each(workers))] * workers
    if workers > 1:
        raise UserError(
            "hydra.launcher.workers counts CPU workers, but the jobs would run on GPUs. "
            "Leave it out, or add hydra.launcher.devices=cpu."
        )
    count = len(gpus) // gpus_per_job
    return [
        Worker(tuple(gpus[index * gpus_per_job : (index + 1) * gpus_per_job]), _threads_each(count))
        for index in range(count)
    ]


def _choose_gpus(devices: object) -> list[str]:
    if devices == "cpu":
        return []
    visible = visible_gpus()
    if devices == "auto":
        return visible
    indices: list[Any] = (
        list(devices) if isinstance(devices, Iterable) and not isinstance(devices, str) else [devices]
    )
    if not indices or any(type(index) is not int for index in indices) or len(set(indices)) < len(indices):
        raise UserError(
            f"hydra.launcher.devices must be auto, cpu or distinct GPU numbers such as [0,2], not {devices}."
        )
    for index in indices:
        if not 0 <= index < len(visible):
            known = f"Choose from 0 to {len(visible) - 1}." if visible else "No GPU is visible: leave it out."
            raise UserError(f"hydra.launcher.devices names GPU {index}, which does not exist. {known}")
    return [visible[index] for index in indices]


def _threads_each(slots: int) -> int | None:
    if slots == 1:
        return None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, (int(allowed) if allowed.isdigit() else cores) // slots)
