# IFEval (Zhou et al., arXiv 2311.07911). Prompts go to the model as they stand.
name: ifeval
hub: google/IFEval
split: train
grader:
  name: instructions
max_new_tokens: 1280
