"""DataDecide, which varies pretraining recipes. It shares only a command with the analysis of formats."""
