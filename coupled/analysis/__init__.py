"""The side of analyze.py: one module per command."""
