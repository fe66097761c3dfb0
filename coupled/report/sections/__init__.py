"""One module per part of the report. Each `build` turns rows or findings into sections."""
