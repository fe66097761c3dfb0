# MMLU-Pro (Wang et al., arXiv 2406.01574): up to ten options, step by step.
name: mmlu_pro
hub: TIGER-Lab/MMLU-Pro
shots_split: validation
grader: choice
template: cot
max_new_tokens: 2048
