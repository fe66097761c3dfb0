"""Plain records and names, errors and digests. Nothing here imports a third-party package."""
