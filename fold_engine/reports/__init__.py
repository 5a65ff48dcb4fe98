"""Questions answered by reading whole logs: audit, cost, transcripts, exports and simulations."""
