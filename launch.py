"""Run a sweep; see `python launch.py --help`."""

from coupled.cli.launch.main import main

if __name__ == "__main__":
    main()
