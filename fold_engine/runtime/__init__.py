"""Running projections over logs: the fold, checkpoints, time travel and many logs at once."""
