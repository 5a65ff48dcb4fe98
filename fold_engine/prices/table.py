"""Dated prices, with peak hours."""

from collections.abc import Iterable
from datetime import date, timedelta
from functools import cache

from attrs import astuple, frozen
from sortedcontainers import SortedDict

from fold_engine.text import digest
from fold_projections.core.events import Usage
from fold_projections.usage import Tally

_DAY_MS = 86_400_000
_BEIJING_MS = 8 * 3_600_000


@frozen
class Rates:
    """Dollars for a million tokens."""

    cache_hit: float
    cache_miss: float
    cache_write: float
    output: float

    def usd(self, used: Usage | Tally) -> float:
        prompt = used.cache_read * self.cache_hit + used.input * self.cache_miss
        return (prompt + used.cache_write * self.cache_write + used.output * self.output) / 1e6


@frozen
class Tariff:
    """`peak_minutes` are ranges of the UTC day."""

    model: str
    since_ms: float
    rates: Rates
    peak_minutes: tuple[range, ...]
    peak_factor: float
    workdays_only: bool

    def at(self, time_ms: int) -> Rates:
        minute = time_ms % _DAY_MS // 60_000
        if not any(minute in span for span in self.peak_minutes):
            return self.rates
        if self.workdays_only and not _is_workday((time_ms + _BEIJING_MS) // _DAY_MS):
            return self.rates
        return _scaled(self.rates, self.peak_factor)


class PriceTable:
    def __init__(self, *layers: Iterable[Tariff]) -> None:
        """A later layer takes a model over from its own first date on."""
        self._tariffs: dict[str, SortedDict[float, Tariff]] = {}
        for layer in layers:
            for tariff in sorted(layer, key=lambda tariff: tariff.since_ms):
                history = self._tariffs.setdefault(tariff.model, SortedDict())
                for later in list(history.irange(minimum=tariff.since_ms)):
                    del history[later]
                history[tariff.since_ms] = tariff

    @property
    def digest(self) -> str:
        return digest(repr(self._tariffs))

    @property
    def models(self) -> list[str]:
        return sorted(self._tariffs)

    def rates(self, model: str | None, time_ms: int) -> Rates | None:
        """None for a model with no known price at that time."""
        history = self._tariffs.get(model or "")
        index = history.bisect_right(time_ms) if history else 0
        return history.peekitem(index - 1)[1].at(time_ms) if history and index else None


@cache
def _scaled(rates: Rates, factor: float) -> Rates:
    return Rates(*(rate * factor for rate in astuple(rates)))


@cache
def _is_workday(days_since_1970: int) -> bool:
    """Monday to Friday in China, less its public holidays."""
    from holidays import country_holidays

    try:
        day = date(1970, 1, 1) + timedelta(days_since_1970)
    except OverflowError:
        return True
    return day.weekday() < 5 and day not in country_holidays("CN")
