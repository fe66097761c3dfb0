"""A study's folder, the rows that it gives, and whether it is whole."""
