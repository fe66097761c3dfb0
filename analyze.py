"""Analyze results; see `python analyze.py --help`."""

from coupled.cli.analyze.main import main

if __name__ == "__main__":
    main()
