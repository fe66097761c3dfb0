"""The default launcher: a queue of jobs on this machine, each in a process pinned to its devices."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobStatus, run_job, setup_globals
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, open_dict

from coupled.sweep.devices import Worker, make_workers
from coupled.sweep.pool import Call, run_calls
from coupled.sweep.status import LOG_FILE


class DeviceLauncher(Launcher):
    def __init__(self, devices: object = "auto", gpus_per_job: int = 1, workers: int = 1) -> None:
        self.devices, self.gpus_per_job, self.workers = devices, gpus_per_job, workers

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.hydra_context, self.task_function, self.config = hydra_context, task_function, config

    def pool(self) -> list[Worker]:
        return make_workers(self.devices, self.gpus_per_job, self.workers, self.config.engine.device)

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        run = partial(_run_job, self.hydra_context, self.task_function, self.config, Singleton.get_state())
        folder = Path(self.config.hydra.sweep.dir)
        calls = [
            Call(partial(run, list(overrides), number), folder / str(number) / LOG_FILE)
            for number, overrides in enumerate(job_overrides, initial_job_idx)
        ]
        problems = run_calls(calls, self.pool(), preload=[self.task_function.__module__])
        return [
            JobReturn(overrides, status=JobStatus.FAILED, _return_value=ChildProcessError(problem))
            if problem
            else JobReturn(overrides, status=JobStatus.COMPLETED)
            for overrides, problem in zip(job_overrides, problems, strict=True)
        ]


def _run_job(
    context: HydraContext,
    task: TaskFunction,
    master: DictConfig,
    state: object,
    overrides: list[str],
    number: int,
) -> None:
    Singleton.set_state(state)
    setup_globals()
    config = context.config_loader.load_sweep_config(master, overrides)
    with open_dict(config):
        config.hydra.job.id, config.hydra.job.num = os.getpid(), number
    _ = run_job(task, config, "hydra.sweep.dir", "hydra.sweep.subdir", context).return_value  # or raises
