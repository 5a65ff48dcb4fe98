"""One session at a glance, for a prompt or a status line."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from attrs import frozen

from fold_engine.catalog.books import Entry
from fold_engine.catalog.copies import each_once
from fold_engine.catalog.family import descendants, with_subagents
from fold_engine.catalog.shelf import headers_of, outcomes
from fold_engine.formats.discovery import read_header
from fold_engine.prices import PriceTable
from fold_engine.reports.cost.bill import total_of
from fold_engine.reports.cost.periods import Period, current
from fold_engine.reports.cost.rows import CostRow
from fold_engine.runtime.many import Workers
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

    def entries_of(logs: Iterable[Path]) -> dict[Path, Entry]:
        return {r.path: r.value for r in outcomes(list(logs), prices, Workers()) if r.value}

    today, header = current("day", None, now), read_header(log)
    entries = entries_of(other for other, time in written.items() if time >= today.since)
    family = []
    if header and log in written:
        earlier = [other for other, t in written.items() if header.created_at <= t < today.since]
        headers = {other: entry.header for other, entry in entries.items()} | headers_of(earlier)
        family = [log, *descendants(header, headers)]
    elif header:
        family = with_subagents(log)
    entries |= entries_of(member for member in family if member not in entries)
    own = [entries[member] for member in family if member in entries]
    return Status(
        own[0].gauge if own else 0,
        window or (own[0].window if own else None),
        total_of(each_once(own)[0], prices, Period()),
        total_of(each_once(entries.values())[0], prices, today),
    )
