# One format. An axis left at null takes the dataset's default; docs/prompts.md lists the values.
template: null
enumerator: null
separator: null
order: null
shots: null
shot_set: null
shot_order: null
