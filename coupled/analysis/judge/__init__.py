"""Battles on open-ended prompts: a judge decides them, and they become win rates and ratings."""
