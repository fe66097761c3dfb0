"""Load a variant, schedule its rows, decode them and score given text."""
