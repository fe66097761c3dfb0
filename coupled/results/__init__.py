"""The row schema, the local store, its wandb mirror and importers."""
