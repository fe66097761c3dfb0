"""wandb: a study goes up, and comes back down."""
