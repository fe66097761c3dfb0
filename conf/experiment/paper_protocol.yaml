# @package _global_
# The benchmarks and sampling of Corvelo Benz et al., arXiv 2502.01754, for any models.
sampling:
  temperature: 0.7
  max_new_tokens: ${per_dataset:{mmlu:20,gsm8k:250,humaneval:1024}}
prompt:
  shots: 0
dataset:
  template: ${per_dataset:{mmlu:bare,gsm8k:bare}} # a bare letter, and a bare number

hydra:
  sweeper:
    params:
      dataset: mmlu,gsm8k,humaneval
      mode: coupled,independent
      seed: 0..9
