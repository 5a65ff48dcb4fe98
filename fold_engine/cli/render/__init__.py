"""Results laid out for a terminal. Commands import these only when they render."""
