# A balanced sample of formats, for `analyze.py robustness`. An axis that you set is held fixed.
sample: 12
sample_seed: 0
