"""Read the files that people really save, and write files that cannot be torn."""
