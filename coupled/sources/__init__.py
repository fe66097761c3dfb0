"""Anything becomes rows: studies, tables, and the logs of other tools."""
