# 100 one-step word problems that ship in the package, sized for the smallest models.
name: demo
path: builtin:demo
shots_path: builtin:demo
grader: number
template: cot_brief
shots: 2
max_new_tokens: 64
