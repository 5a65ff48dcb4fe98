"""What a projection is written with: the contract, events, prices and containers."""
