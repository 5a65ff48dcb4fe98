"""Bytes to events and back. Format versions end here."""
