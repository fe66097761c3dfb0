"""Finds suspect labels, and applies a review of them."""
