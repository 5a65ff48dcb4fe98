"""The list prices of makers other than DeepSeek, from genai-prices, offline."""

import logging
from datetime import UTC, date, datetime, time
from functools import cache
from math import inf
from typing import Any

from attrs import frozen

from fold_engine.cost.prices.memo import remembered
from fold_engine.cost.prices.tariffs import Rates, Tariff
from fold_projections.core.jsontext import Json

PACKAGE = "genai_prices"

_LONGEST_NAME = 200


@frozen
class Listing:
    maker: str
    tariffs: tuple[Tariff, ...]


@cache
def listing_of(model: str) -> Listing | None:
    if len(model) > _LONGEST_NAME:
        return None
    try:
        found = remembered(PACKAGE, _look_up, model)
    except (ImportError, OSError) as error:
        logging.getLogger("fold_engine").warning(
            "%s has no price: genai-prices does not load (%s).", model, error
        )
        return None
    if found is None:
        return None
    tariffs = []
    for since, tiers in found["periods"]:
        (_, base), *dearer = ((start, Rates(*rates)) for start, rates in tiers)
        tariffs.append(Tariff(model, since or -inf, base, tiers=tuple(dearer)))
    return Listing(found["maker"], tuple(tariffs))


def _look_up(model: str) -> Json | None:
    from genai_prices import Usage, calc_price

    for name in (model, model.replace(".", "-")):  # Relays write claude-sonnet-4.5.
        try:
            found = calc_price(Usage(), name)
        except (LookupError, ValueError):
            continue
        listed = found.model.prices if isinstance(found.model.prices, list) else []
        days = {getattr(price.constraint, "start_date", date.min) for price in listed}
        starts = [datetime.combine(day, time(), UTC) for day in sorted({date.min, *days})]
        prices = [found.model.get_prices(start) for start in starts]
        if any(price.input_mtok is not None for price in prices):
            times = [max(0, start.timestamp() * 1000) for start in starts]
            return {
                "maker": found.provider.id,
                "periods": list(zip(times, map(_tiers, prices), strict=True)),
            }
    return None


def _tiers(price: Any) -> list[tuple[int, list[float]]]:
    """Where a maker names no price for the cache, it charges as for other input."""
    miss = price.input_mtok or 0
    hit = miss if price.cache_read_mtok is None else price.cache_read_mtok
    write = miss if price.cache_write_mtok is None else price.cache_write_mtok
    kinds = (hit, miss, write, price.output_mtok or 0, price.cache_write_1h_mtok or write)
    tiers = []
    for start in sorted(
        {0, *(tier.start for kind in kinds for tier in getattr(kind, "tiers", ()))}
    ):
        *rates, for_an_hour = (_rate(kind, start) for kind in kinds)
        tiers.append((start, [*rates, for_an_hour - rates[2]]))
    return tiers


def _rate(price: Any, start: int) -> float:
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(price, "base", price))
