# A queue of jobs on this machine, each in a process that sees only its own devices.
_target_: hydra_plugins.coupled_plugins.DeviceLauncher
devices: auto # every visible GPU; or some of them, as [0,2]; or cpu
gpus_per_job: 1
workers: 1 # jobs at once on a CPU, whose threads they divide
