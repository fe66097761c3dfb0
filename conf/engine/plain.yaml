# The stock transformers path, to check the fast one against.
fast: false
