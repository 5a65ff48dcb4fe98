"""Prices, and what sessions cost: queries over the rows of `charges` and `requests`."""
