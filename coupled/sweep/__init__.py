"""The side of launch.py: typed config, sweeper, launcher and the job."""
