"""Tables of findings: the statistics applied to a frame of results."""
