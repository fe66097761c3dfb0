# HumanEval (Chen et al., arXiv 2107.03374). The model's code runs in a sandbox.
name: humaneval
hub: openai/openai_humaneval
grader:
  name: code
  timeout: null # seconds for one program
  memory_mb: null
  unsafe: null # true runs the model's code with no sandbox
max_new_tokens: 1024
