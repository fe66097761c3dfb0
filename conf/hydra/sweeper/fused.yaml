_target_: hydra_plugins.coupled_plugins.FusedSweeper
params: {} # a preset's overrides, as key: values; the command line outranks them
