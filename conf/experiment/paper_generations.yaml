# @package _global_
# Zhang, Cai and Chen, arXiv 2502.08943: 50 generations with zero-shot chain of thought, beside greedy.
out: results/paper_generations
sampling:
  temperature: 0.7
  top_p: 1.0
prompt:
  shots: 0
dataset:
  template: ${per_dataset:{mmlu_pro:cot,gsm8k:cot,musr:cot}}

hydra:
  sweeper:
    params:
      model: llama/8b,large/llama-70b,qwen/2.5-7b,large/ministral-8b
      dataset: mmlu_pro,gsm8k,ifeval,musr
      mode: coupled,greedy
      seed: 0..49
