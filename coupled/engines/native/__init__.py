"""Our own engine, on transformers models."""
