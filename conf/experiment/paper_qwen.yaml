# @package _global_
# The Qwen experiment of Corvelo Benz et al., arXiv 2502.01754.
defaults:
  - paper_protocol
  - _self_

out: results/paper_qwen

hydra:
  sweeper:
    params:
      model: qwen/2.5-7b,qwen/2.5-7b+bnb8,qwen/2.5-7b+bnb4,qwen/2.5-7b+awq,qwen/2.5-3b,qwen/2.5-1.5b,qwen/3-8b,qwen/distil-2.5-3b
