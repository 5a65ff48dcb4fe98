"""One log's calls, each priced at its own time and size, and summed by the quarter of an hour.

Every time zone's days start on a quarter, so these lines serve any of them.
"""

from collections.abc import Iterable
from functools import partial
from heapq import nsmallest

from fold_engine.catalog.entries import Entry, Query
from fold_engine.cost.prices import PriceTable, Quote
from fold_projections.charges import CHARGES, Cause, Charge
from fold_projections.core.values import record
from fold_projections.usage import NOTHING, Tally

QUARTER_MS = 15 * 60_000
DEAREST = 10


@record
class Line:
    """`usd` is None if the model has no price."""

    time: int
    provider: str | None
    model: str
    assumed: bool
    usd: float | None
    tally: Tally


@record
class PricedMiss:
    """`usd` is what it cost beyond a hit. `assumed_for` is the provider, if that is assumed."""

    session: str
    seq: int
    time: int
    tokens: int
    usd: float | None
    cause: Cause
    assumed_for: str | None


@record
class Bill:
    lines: tuple[Line, ...]
    misses: tuple[PricedMiss, ...]  # The dearest.


def bill_query(prices: PriceTable) -> Query[Bill]:
    return Query("bill", Bill, partial(_bill, prices), [CHARGES], prices.digest)


def quote_of(prices: PriceTable, charge: Charge) -> Quote | None:
    prompt = charge.usage.prompt if charge.usage else 0
    return prices.quote(charge.provider, charge.model, charge.time, prompt, charge.terms)


def dearest(misses: Iterable[PricedMiss]) -> list[PricedMiss]:
    return nsmallest(DEAREST, misses, key=lambda miss: (-(miss.usd or 0), -miss.tokens))


def _bill(prices: PriceTable, entry: Entry) -> Bill:
    sums: dict[tuple[int, str | None, str, bool, bool], tuple[float, Tally]] = {}
    misses = []
    for charge in entry.rows(CHARGES):
        quote, usage = quote_of(prices, charge), charge.usage
        assumed = bool(quote and quote.assumed)
        kind = (charge.time // QUARTER_MS * QUARTER_MS, charge.provider, charge.model, assumed)
        usd, tally = sums.get(key := (*kind, quote is not None), (0.0, NOTHING))
        sums[key] = usd + (quote.usd(usage) if quote else 0), tally.plus(charge)
        if (miss := charge.miss) and usage:
            extra = quote.rates.extra(usage, miss.tokens) if quote else None
            place = (entry.header.id, charge.seq, charge.time)
            provider = charge.provider if assumed else None
            misses.append(PricedMiss(*place, miss.tokens, extra, miss.cause, provider))
    lines = (
        Line(time, provider, model, assumed, usd if is_priced else None, tally)
        for (time, provider, model, assumed, is_priced), (usd, tally) in sums.items()
    )
    return Bill(tuple(lines), tuple(dearest(misses)))
