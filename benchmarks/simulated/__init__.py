"""Seeded studies with a known truth. `benchmarks.coverage` runs many of each, and the tests run fewer."""
