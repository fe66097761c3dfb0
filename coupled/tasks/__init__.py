"""Questions, dataset loaders and prompt formats."""
