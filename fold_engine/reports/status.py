"""One session at a glance, for a prompt or a status line."""

from pathlib import Path

from attrs import frozen

from fold_engine.catalog.books import Entry
from fold_engine.catalog.copies import each_once
from fold_engine.catalog.family import with_subagents
from fold_engine.catalog.recent import written_since
from fold_engine.catalog.shelf import outcomes
from fold_engine.formats.discovery import read_header
from fold_engine.formats.homes import Agents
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
    log: Path, agents: Agents, prices: PriceTable, now: int, window: int | None = None
) -> Status:
    """Today's cost covers the agents' homes. A log that is not written yet is an empty session."""
    today, header = current("day", None, now), read_header(log)
    family = with_subagents(log) if header else []
    recent = written_since(
        today.since, [header.agent] if header and header.agent not in agents else agents
    )
    logs = list({path.absolute(): None for path in (*family, *recent)})
    entries: dict[Path, Entry] = {
        r.path: r.value for r in outcomes(logs, prices, Workers()) if r.value
    }
    own = [entries[path] for path in map(Path.absolute, family) if path in entries]
    return Status(
        own[0].gauge if own else 0,
        window or (own[0].window if own else None),
        total_of(each_once(own)[0], prices, Period()),
        total_of(each_once(entries.values())[0], prices, today),
    )
