"""The comparison's sections of the report."""
