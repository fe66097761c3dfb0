"""launch.py, and all that knows Hydra."""
