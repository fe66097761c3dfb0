"""A pairwise judge for open-ended responses."""
