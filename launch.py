"""Run a sweep; see `python launch.py --help`."""

from coupled.sweep.cli import main

if __name__ == "__main__":
    main()
