"""What sessions cost: each call at the price of its own time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, tzinfo
from math import inf
from pathlib import Path
from typing import Literal

from attrs import Factory, astuple, define, evolve, frozen

from fold_engine.prices import PriceTable
from fold_engine.runtime.listing import as_tree
from fold_engine.runtime.replay import Replay, replay_or_salvage, source_of
from fold_projections.caption import CAPTION
from fold_projections.core.events import Header
from fold_projections.spend import SPEND, Cause, Minute, SpendView
from fold_projections.usage import NOTHING, Tally

Grouping = Literal["session", "day", "model", "project"]

_MISSES_SHOWN = 10


@frozen
class Spent:
    header: Header
    title: str | None
    view: SpendView
    salvaged: bool


@frozen
class Period:
    """Calls from `since` up to `until`, in epoch ms. Days are those of `zone`, or local."""

    since: float = -inf
    until: float = inf
    zone: tzinfo | None = None

    def day(self, time: int) -> str:
        try:
            return datetime.fromtimestamp(time / 1000, self.zone).date().isoformat()
        except (OverflowError, OSError, ValueError):
            return "unknown"


@frozen
class CostRow:
    """`usd` leaves out the `unpriced_calls`, and is None if no call could be priced."""

    key: str
    usd: float | None
    unpriced_calls: int
    cache_hit_rate: float | None
    input: int
    cache_read: int
    cache_write: int
    output: int
    calls: int
    title: str | None = None
    subagents: "tuple[CostRow, ...]" = ()  # Each is already counted in this row.


@frozen
class DearMiss:
    session: str
    seq: int
    time: int
    tokens: int
    usd: float | None  # Beyond what a hit would have cost.
    cause: Cause


@frozen
class Cost:
    """A lower bound: titles and searches leave no usage in a log."""

    total: CostRow
    rows: list[CostRow]
    unpriced_models: list[str]
    misses: list[DearMiss]
    salvaged: list[str]  # The sessions whose logs are damaged, and were read as far as can be.


@define
class _Sum:
    tally: Tally = NOTHING
    usd: float = 0.0
    unpriced: int = 0
    unpriced_models: set[str] = Factory(set)

    def add(self, minute: Minute, usd: float | None) -> None:
        self.tally += minute.tally
        self.usd += usd or 0.0
        self.unpriced += minute.tally.calls if usd is None else minute.tally.unknown_calls
        if usd is None:
            self.unpriced_models.add(minute.model)

    def row(self, key: str) -> CostRow:
        usd = None if self.unpriced and self.unpriced == self.tally.calls else self.usd
        return CostRow(key, usd, self.unpriced, self.tally.cache_hit_rate, *astuple(self.tally)[:5])


def spent_in(path: Path) -> Spent:
    return spent(replay_or_salvage(path, [SPEND, CAPTION]))


def spent(replay: Replay) -> Spent:
    return Spent(
        replay.header,
        replay.view(CAPTION).title,
        replay.view(SPEND),
        bool(source_of(replay).salvage),
    )


def cost_of(logs: Iterable[Spent], by: Grouping, prices: PriceTable, period: Period) -> Cost:
    sessions = _each_once(logs)
    roots = _roots(sessions)
    total = _Sum()
    groups = defaultdict[str, _Sum](_Sum)
    alone = defaultdict[str, _Sum](_Sum)
    for name, session in sessions.items():
        fixed = {"session": roots[name], "project": sessions[roots[name]].header.cwd or "(none)"}
        for minute in session.view.minutes:
            if period.since <= minute.time < period.until:
                rates = prices.rates(minute.model, minute.time)
                key = fixed.get(by) or (period.day(minute.time) if by == "day" else minute.model)
                for part in (total, groups[key], alone[name]):
                    part.add(minute, rates.usd(minute.tally) if rates else None)
    rows = [part.row(key) for key, part in sorted(groups.items())]
    if by == "session":
        children = defaultdict[str, list[CostRow]](list)
        for name, part in alone.items():
            if roots[name] != name:
                children[roots[name]].append(evolve(part.row(name), title=sessions[name].title))
        rows = [
            evolve(r, title=sessions[r.key].title, subagents=tuple(children[r.key])) for r in rows
        ]
    if by != "day":
        rows.sort(key=lambda row: -(row.usd or 0))
    misses = sorted(
        _misses(sessions.values(), prices, period), key=lambda m: (-(m.usd or 0), -m.tokens)
    )
    return Cost(
        total.row("total"),
        rows,
        sorted(total.unpriced_models),
        misses[:_MISSES_SHOWN],
        [n for n, s in sessions.items() if s.salvaged],
    )


def _each_once(logs: Iterable[Spent]) -> dict[str, Spent]:
    """Of several files with one session, the newest generation, and then the longest copy."""
    ranked = sorted(logs, key=lambda log: (log.header.format, len(log.view.minutes)))
    return {log.header.id: log for log in ranked}


def _roots(sessions: dict[str, Spent]) -> dict[str, str]:
    """For each session, the one that it is billed under. A fork is billed by itself."""
    headers: Sequence[Header] = [session.header for session in sessions.values()]
    roots, root = {}, ""
    for depth, header in as_tree(headers, lambda h: (h.id, h.parent if h.subagent else None)):
        roots[header.id] = root = root if depth else header.id
    return roots


def _misses(sessions: Iterable[Spent], prices: PriceTable, period: Period) -> Iterator[DearMiss]:
    for session in sessions:
        for miss in session.view.misses:
            if period.since <= miss.time < period.until:
                rates = prices.rates(miss.model, miss.time)
                usd = miss.tokens * (rates.cache_miss - rates.cache_hit) / 1e6 if rates else None
                yield DearMiss(session.header.id, miss.seq, miss.time, miss.tokens, usd, miss.cause)
