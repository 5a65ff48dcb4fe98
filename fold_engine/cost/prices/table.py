"""Which tariff prices a call: the user's, the shipped one for DeepSeek, or another maker's."""

from collections.abc import Iterable
from functools import cached_property

from attrs import frozen
from sortedcontainers import SortedDict

from fold_engine.cost.prices import makers
from fold_engine.cost.prices.memo import installation
from fold_engine.cost.prices.tariffs import EVERY_MODEL, Rates, Tariff, plain_name
from fold_engine.text import digest
from fold_projections.charges import UNKNOWN_MODEL

_DEEPSEEK = "deepseek"
# What hosts call the makers' own APIs, where genai-prices has another name for them.
_OWN_APIS = {
    "deepseek-account": _DEEPSEEK,
    "deepseek-official": _DEEPSEEK,
    "gemini": "google",
    "moonshot": "moonshotai",
    "xai": "x-ai",
    "zhipu": "zhipuai",
}


@frozen
class Quote:
    """`assumed`: it is the maker's list price, and someone else served the call."""

    rates: Rates
    assumed: bool


@frozen
class _History:
    tariffs: "SortedDict[float, Tariff]"
    assumed: bool


class PriceTable:
    """A later layer takes a model over from its own first date on."""

    def __init__(
        self,
        *layers: Iterable[Tariff],
        shipped: Iterable[Tariff] = (),
    ) -> None:
        self._layers, self._shipped = [list(layer) for layer in layers], list(shipped)
        self._histories: dict[tuple[str | None, str | None], list[_History]] = {}

    @cached_property
    def digest(self) -> str:
        libraries = [installation(package) for package in (makers.PACKAGE, "holidays")]
        return digest(repr((self._layers, self._shipped, libraries)))

    @property
    def models(self) -> list[str]:
        """Those that are named in a file."""
        tariffs = (tariff for layer in (self._shipped, *self._layers) for tariff in layer)
        return sorted({tariff.model for tariff in tariffs} - {EVERY_MODEL})

    def quote(
        self, provider: str | None, model: str | None, time_ms: int, prompt: int = 0
    ) -> Quote | None:
        """None for a model with no known price at that time."""
        if (provider, model) not in self._histories:
            self._histories[provider, model] = self._own_histories(provider, model)
        histories = self._histories[provider, model]
        for history in histories:
            if index := history.tariffs.bisect_right(time_ms):
                return Quote(
                    history.tariffs.peekitem(index - 1)[1].at(time_ms, prompt), history.assumed
                )
        return None

    def rates(
        self, model: str | None, time_ms: int, provider: str | None = None, prompt: int = 0
    ) -> Rates | None:
        quote = self.quote(provider, model, time_ms, prompt)
        return quote.rates if quote else None

    def _own_histories(self, provider: str | None, model: str | None) -> list[_History]:
        """The most particular first."""
        server, name = provider and plain_name(provider), plain_name(model or UNKNOWN_MODEL)
        bare = name.rpartition("/")[2]  # Relays put the maker in front.
        wanted = dict.fromkeys(
            [(server, name), (server, bare), (server, EVERY_MODEL), (None, name), (None, bare)]
        )
        found = [
            (tariffs, False)
            for layer in reversed(self._layers)
            for key in wanted
            if (tariffs := [tariff for tariff in layer if (tariff.provider, tariff.model) == key])
        ]
        if not any(tariff.since_ms < 0 for tariffs, _ in found for tariff in tariffs):
            maker, listed = self._list_prices(bare)
            found.append((listed, bool(server) and _OWN_APIS.get(server or "", server) != maker))
        return [
            _History(SortedDict({t.since_ms: t for t in tariffs}), assumed)
            for tariffs, assumed in found
        ]

    def _list_prices(self, model: str) -> tuple[str, list[Tariff]]:
        if model.startswith(_DEEPSEEK) or model == UNKNOWN_MODEL or not self._shipped:
            return _DEEPSEEK, [tariff for tariff in self._shipped if tariff.model == model]
        listing = makers.listing_of(model)
        return (listing.maker, list(listing.tariffs)) if listing else ("", [])
