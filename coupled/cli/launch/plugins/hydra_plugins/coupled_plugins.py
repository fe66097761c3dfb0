"""Hydra takes plugins only from a package called `hydra_plugins`, so ours get a name here."""

from coupled.cli.launch import launcher, sweeper


class FusedSweeper(sweeper.FusedSweeper):
    pass


class DeviceLauncher(launcher.DeviceLauncher):
    pass
