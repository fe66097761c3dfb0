# @package _global_
# The Mistral experiment of Corvelo Benz et al., arXiv 2502.01754.
defaults:
  - paper_protocol
  - _self_

out: results/paper_mistral

hydra:
  sweeper:
    params:
      model: mistral/7b-v0.1,mistral/7b-v0.2,mistral/7b-v0.3,mistral/7b-v0.3+bnb8,mistral/7b-v0.3+bnb4
