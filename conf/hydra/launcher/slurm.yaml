# One GPU for each job on a Slurm cluster. Needs the `slurm` extra.
defaults:
  - submitit_slurm
  - _self_

gpus_per_node: 1
cpus_per_task: 8
mem_gb: 64
timeout_min: 720
max_num_timeout: 20 # a job that runs out of time is requeued this often, and resumes
