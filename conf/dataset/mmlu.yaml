# MMLU (Hendrycks et al., arXiv 2009.03300). prompt.shots=5 takes examples of the same subject from dev.
name: mmlu
hub: cais/mmlu
config: all
shots_split: dev
target_format: from0
grader: choice
template: bare
max_new_tokens: 20
