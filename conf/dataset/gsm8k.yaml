# GSM8K (Cobbe et al., arXiv 2110.14168), step by step.
name: gsm8k
hub: openai/gsm8k
config: main
grader: number
template: cot
max_new_tokens: 512
