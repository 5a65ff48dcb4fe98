"""Calls, each priced at its own time and size, and summed by the quarter of an hour.

Every time zone's days start on a quarter, so these lines serve any of them.
"""

from collections.abc import Iterable
from hashlib import blake2b

from attrs import evolve

from fold_engine.prices import PriceTable
from fold_engine.prices.lifetimes import cache_lifetime
from fold_projections.charges import Cause, Charge
from fold_projections.core.values import record
from fold_projections.usage import NOTHING, Tally

QUARTER_MS = 15 * 60_000
DEAREST = 10
KEY_CHARS = 16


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
class Miss:
    """`usd` is what it cost beyond a hit."""

    seq: int
    time: int
    tokens: int
    usd: float | None
    cause: Cause
    assumed_for: str | None  # The provider, if the price is assumed.


@record
class Bill:
    """`keys` holds a digest of each call that another file may repeat."""

    lines: tuple[Line, ...] = ()
    misses: tuple[Miss, ...] = ()
    keys: str = ""

    @property
    def calls(self) -> int:
        return sum(line.tally.calls for line in self.lines)

    def plus(self, charges: Iterable[Charge], prices: PriceTable) -> "Bill":
        lines, misses, keys = list(self.lines), list(self.misses), [self.keys]
        for charge in charges:
            call, usage = charge.call, charge.call.usage
            quote = prices.quote(call.provider, call.model, call.time, usage.prompt if usage else 0)
            usd = None if quote is None else quote.rates.usd(usage) if usage else 0.0
            assumed = bool(quote and quote.assumed)
            _add(
                lines,
                Line(
                    call.time // QUARTER_MS * QUARTER_MS,
                    call.provider,
                    call.model,
                    assumed,
                    usd,
                    NOTHING.plus(usage),
                ),
            )
            if charge.missed and usage:
                extra = (
                    charge.missed * (quote.rates.fresh(usage) - quote.rates.cache_hit) / 1e6
                    if quote
                    else None
                )
                cause = charge.cause(cache_lifetime(call.model).shortest_ms)
                misses.append(
                    Miss(
                        call.seq,
                        call.time,
                        charge.missed,
                        extra,
                        cause,
                        call.provider if assumed else None,
                    )
                )
            if call.key:
                keys.append(key_digest(call.key))
        return Bill(tuple(lines), tuple(sorted(misses, key=dearest_first)[:DEAREST]), "".join(keys))


def dearest_first(miss: Miss) -> tuple[float, int]:
    return -(miss.usd or 0), -miss.tokens


def key_digest(key: str) -> str:
    return blake2b(key.encode(errors="surrogatepass"), digest_size=KEY_CHARS // 2).hexdigest()


def _add(lines: list[Line], new: Line) -> None:
    if lines and _kind(last := lines[-1]) == _kind(new):
        usd = None if last.usd is None else last.usd + (new.usd or 0)
        lines[-1] = evolve(last, usd=usd, tally=last.tally + new.tally)
    else:
        lines.append(new)


def _kind(line: Line) -> tuple[object, ...]:
    return line.time, line.provider, line.model, line.assumed, line.usd is None
