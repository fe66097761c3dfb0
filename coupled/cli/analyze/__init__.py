"""analyze.py, with a thin module for each command."""
