# MuSR (Sprague et al., arXiv 2310.16049). Each split is a subject; the questions on one story are a group.
name: musr
hub: TAUR-Lab/MuSR
split: murder_mysteries+object_placements+team_allocation
columns:
  passage: narrative
  options: choices
  target: answer_index
target_format: from0
grader: choice
template: cot
max_new_tokens: 2048
