# @package _global_
# A few minutes on a laptop: SmolLM2-135M against two quantized copies, with and without coupling.
defaults:
  - override /dataset: demo
  - _self_

out: results/demo
dataset:
  limit: 30

hydra:
  sweeper:
    params:
      quantization: none,rtn8,rtn6
      mode: coupled,independent
      seed: 0..5
