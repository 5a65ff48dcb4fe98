"""One document that lets any agent take over a session."""
