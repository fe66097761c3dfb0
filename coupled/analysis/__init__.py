"""From rows to findings. Each package holds a feature's logic and its part of the report."""
