"""A whole session, for a person to read."""
