"""Analyze results; see `python analyze.py --help`."""

from coupled.analysis.cli import main

if __name__ == "__main__":
    main()
