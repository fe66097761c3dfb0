"""Whether a result survives another prompt format, or another scale."""
