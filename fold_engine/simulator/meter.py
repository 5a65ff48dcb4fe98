"""The cost model: a perfect prefix cache, heuristic tokens, and the dated price table."""

from attrs import Factory, define

from fold_engine.policies.situation import Situation
from fold_engine.prices import Rates
from fold_projections.core.events import Usage

_POINTS = 400


@define
class Meter:
    """`usd` is None once a call has had no price. `series` samples request, context and cost."""

    usd: float | None = 0.0
    used: Usage = Factory(Usage)
    requests: int = 0
    peak: int = 0
    compactions: int = 0
    prunes: int = 0
    folds: int = 0
    read_back_usd: float = 0.0  # To send every folded original once more.
    series: list[tuple[int, int, float | None]] = Factory(list)
    _stride: int = 1

    def request(self, situation: Situation, output: int) -> None:
        total = situation.surface.total
        self.charge(situation, total, output)
        self.peak = max(self.peak, total)
        if self.requests % self._stride == 0:
            self.series.append((self.requests, total, self.usd))
            if len(self.series) == 2 * _POINTS:
                self.series, self._stride = self.series[::2], 2 * self._stride
        self.requests += 1

    def charge(self, situation: Situation, prompt: int, output: int) -> None:
        """One call, whose prompt is the first `prompt` tokens of the context."""
        hit = min(prompt, situation.cached_tokens)
        self.add(Usage(prompt - hit, hit, 0, output), situation.rates)

    def add(self, usage: Usage, rates: Rates | None) -> None:
        self.used += usage
        self.usd = None if rates is None or self.usd is None else self.usd + rates.usd(usage)

    def absorb(self, other: "Meter") -> None:
        """Add another session's totals."""
        self.usd = None if self.usd is None or other.usd is None else self.usd + other.usd
        self.peak = max(self.peak, other.peak)
        for name in ("used", "requests", "compactions", "prunes", "folds", "read_back_usd"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
