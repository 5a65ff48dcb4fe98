"""What agents did across sessions: which files changed, what ran, and which secrets left."""
