"""Getting back what left the context, and carrying decisions into the next session."""
