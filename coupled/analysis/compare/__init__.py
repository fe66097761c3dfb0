"""Scores, differences, ranks, verdicts and sample sizes."""
