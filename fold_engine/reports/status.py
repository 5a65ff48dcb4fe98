"""One session at a glance, for a prompt or a status line."""

from collections.abc import Mapping
from pathlib import Path

from attrs import frozen

from fold_engine.catalog.copies import each_once
from fold_engine.catalog.entries import Entry
from fold_engine.catalog.family import descendants, with_subagents
from fold_engine.catalog.loading import Wanted, headers_of, load
from fold_engine.cost.bill import bill_query
from fold_engine.cost.periods import Period, current
from fold_engine.cost.prices import PriceTable
from fold_engine.cost.report import total_of
from fold_engine.cost.totals import CostRow
from fold_engine.formats.discovery import read_header
from fold_engine.runtime.workers import Workers
from fold_engine.text import Unit, one_line, short_count


@frozen
class Status:
    gauge: int
    window: int | None
    session: CostRow
    today: CostRow

    def line(self, unit: Unit) -> str:
        size, hits = f"{short_count(self.gauge)} tokens", self.session.cache_hit_rate
        parts = [
            f"{self.gauge / self.window:.0%} full" if self.window else size,
            f"{self.session.price(unit)} session",
            f"{self.today.price(unit)} today",
        ]
        parts += [] if hits is None else [f"{hits:.0%} cached"]
        if providers := sorted({*self.session.assumed_for, *self.today.assumed_for}):
            parts.append(f"~ assumed for {one_line(', '.join(providers))}")
        return " | ".join(parts)


def status_of(
    log: Path, written: Mapping[Path, float], prices: PriceTable, now: int, window: int | None
) -> Status:
    """Today's cost covers the logs that were `written` today. A missing log is an empty session."""
    today, header, wanted = (
        current("day", None, now),
        read_header(log),
        Wanted([bill_query(prices)]),
    )
    read: dict[Path, Entry | None] = {}

    def total(logs: list[Path], period: Period) -> CostRow:
        entries = [entry for path in logs if (entry := read[path])]
        is_short = len(entries) < len(logs)
        return total_of(each_once(entries)[0], prices, period, has_unread_logs=is_short)

    def load_new(logs: list[Path]) -> None:
        new = [path for path in logs if path not in read]
        read.update({done.path: done.value for done in load(new, wanted, Workers())})

    load_new([other for other, time in written.items() if time >= today.since])
    if header and log in written:
        earlier = [other for other, t in written.items() if header.created_at <= t < today.since]
        headers = {other: e.header for other, e in read.items() if e} | headers_of(earlier)
        family = [log, *descendants(header, headers)]
    else:
        family = with_subagents(log) if header or (log.is_file() and log.stat().st_size) else []
    load_new(family)
    own = entry.summary if (entry := read.get(log)) else None
    return Status(
        own.gauge if own else 0,
        window or (own.window if own else None),
        total(family, Period()),
        total(list(read), today),
    )
