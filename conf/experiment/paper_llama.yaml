# @package _global_
# The Llama experiment of Corvelo Benz et al., arXiv 2502.01754.
defaults:
  - paper_protocol
  - _self_

out: results/paper_llama

hydra:
  sweeper:
    params:
      model: llama/8b,llama/8b+bnb8,llama/8b+bnb4,llama/8b+awq,llama/3b,llama/1b
