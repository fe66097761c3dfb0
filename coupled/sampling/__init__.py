"""Token keys, keyed Gumbel noise and the kernels that sample with it."""
