"""What a model's tokens cost at a given moment."""

from fold_engine.prices.file import load_prices
from fold_engine.prices.table import PriceTable, Rates

__all__ = ["PriceTable", "Rates", "load_prices"]
