"""The Hydra sweeper. It fuses the runs of each variant into one job, so that its weights load once."""

import secrets
import sys
from collections.abc import Sequence
from pathlib import Path

from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

from coupled.cli.launch.config import Config
from coupled.cli.launch.dry_run import print_listing
from coupled.cli.launch.executor import Venue
from coupled.cli.launch.expand import expand
from coupled.cli.launch.launcher import DeviceLauncher
from coupled.cli.launch.overrides import literal, rewrite, uninterpolated
from coupled.display.terminal import print_notes
from coupled.sweep.cells import Cell, choose_baseline, distinct_variants, to_cell, to_settings
from coupled.sweep.devices import visible_gpus


class FusedSweeper(Sweeper):
    def __init__(self, params: DictConfig | None = None) -> None:
        self.params = dict(params or {})

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.hydra_context, self.task_function, self.config = hydra_context, task_function, config

    def sweep(self, arguments: Sequence[str]) -> None:
        assert self.hydra_context is not None and self.config is not None
        print_notes(_shadowed(self.config))
        preset = [rewrite(f"{key!s}={value}") for key, value in self.params.items()]
        configs = expand(self.hydra_context.config_loader, self.config, [*preset, *arguments])
        settings = to_settings([point.config for point in configs])
        cells = [to_cell(*point) for point in configs]
        baseline = choose_baseline(settings, distinct_variants(cells))
        print_notes(_misnamed([*preset, *arguments], configs[0].config, cells))
        venue = self._venue(self.config)
        if settings.dry_run:
            print_listing(cells, settings, baseline, venue.workers)
            return
        from coupled.sweep.sweep import run_sweep  # with pandas, which a dry run does without

        if not run_sweep(cells, settings, baseline, venue):
            sys.exit(1)

    def _venue(self, config: DictConfig) -> Venue:
        assert self.hydra_context is not None
        # Two sweeps may start in one second, and a job composes its config again from the overrides.
        folder = Path(f"{config.hydra.sweep.dir}-{secrets.token_hex(3)}").expanduser().absolute()
        config.hydra.sweep.dir = uninterpolated(str(folder))
        config.hydra.overrides.hydra.append(f"hydra.sweep.dir={literal(str(folder))}")
        launcher = Plugins.instance().instantiate_launcher(self.hydra_context, self.task_function, config)
        options = config.hydra.launcher
        if isinstance(launcher, DeviceLauncher):
            workers = launcher.pool()
            return Venue(launcher, folder, len(workers), "gpu" if workers[0].gpus else "cpu")
        if "submitit" in options._target_:
            asked = any(options.get(key) for key in ("gpus_per_node", "gpus_per_task", "gres"))
            return Venue(launcher, folder, 1, "remote gpu" if asked else "cpu")
        return Venue(launcher, folder, 1, "gpu" if visible_gpus() else "cpu")


def _misnamed(lines: Sequence[str], config: Config, cells: Sequence[Cell]) -> list[str]:
    """A path alone keeps a shipped name, under which other weights or questions would be reported."""
    keys = {line.partition("=")[0] for line in lines if not line.endswith("=null")}
    notes = [
        f"With {origin}, the results go under the name {name}. If it is something else, use model=hf, "
        "or add model.name=."
        for name, origin in dict.fromkeys((cell.base, cell.origin) for cell in cells if cell.origin)
    ]
    if "dataset.path" in keys and "dataset" not in keys and config.dataset.name == "mmlu":
        notes.append(
            "dataset.path is given without dataset=, so the results go under the name mmlu. "
            "If it is something else, add dataset=file."
        )
    return notes


def _shadowed(config: DictConfig) -> list[str]:
    """Hydra passes in silence over a file in `--config-dir` that has the name of one of ours."""
    folders = {source.provider: Path(source.path) for source in config.hydra.runtime.config_sources}
    theirs = folders.get("command-line")
    return [
        f"{file} is ignored, since a shipped config has that name. Give it another."
        for file in (sorted(theirs.rglob("*.yaml")) if theirs else ())
        if (folders["main"] / file.relative_to(folders["command-line"])).exists()
    ]
