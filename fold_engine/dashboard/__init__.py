"""The web page, its JSON API and its feeds."""
