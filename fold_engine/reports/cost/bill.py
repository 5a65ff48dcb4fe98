"""Many logs' bills, grouped and summed. Each call counts once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from heapq import nsmallest
from math import isinf

from attrs import asdict, evolve, frozen

from fold_engine.catalog.bills import DEAREST, QUARTER_MS, Bill, Miss, dearest_first
from fold_engine.catalog.books import Entry
from fold_engine.catalog.copies import Counted
from fold_engine.catalog.listing import as_tree
from fold_engine.errors import FoldEngineError
from fold_engine.prices import PriceTable
from fold_engine.reports.cost.periods import CALENDAR_UNITS, Period
from fold_engine.reports.cost.rows import CostRow, Sum
from fold_engine.wording import note
from fold_projections.core.values import record

GROUPINGS = ("session", *CALENDAR_UNITS, "model", "provider", "agent", "project")
BY_TOOL = ("tool",)


@record
class DearMiss(Miss):
    session: str


@frozen
class Unpriced:
    provider: str | None
    model: str
    calls: int


@frozen
class Cost:
    """`days` holds each day's dollars. Titles and searches leave no usage in a log."""

    total: CostRow
    rows: list[CostRow]
    days: dict[str, float]
    unpriced: list[Unpriced]
    unpriced_models: list[str]
    misses: list[DearMiss]
    salvaged: list[str]  # The sessions whose logs are damaged, and were read as far as can be.
    lower_bound: bool


def grouping(typed: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(typed.lower().replace(",", " ").split()))
    if names != BY_TOOL and not (0 < len(names) <= 2 and set(names) <= set(GROUPINGS)):
        raise FoldEngineError(note("no-such-grouping", typed=typed, names=", ".join(GROUPINGS)))
    return names


def cost_of(logs: Sequence[Counted], by: Sequence[str], prices: PriceTable, period: Period) -> Cost:
    total, days, unpriced = Sum(), defaultdict[str, float](float), Counter[tuple[str | None, str]]()
    groups, alone = defaultdict[tuple[str, ...], Sum](Sum), defaultdict[str, dict[str, Sum]](dict)
    misses: list[tuple[Miss, str]] = []
    roots, name_of = _roots([log.entry for log in logs]), cache(period.name)
    for log in logs:
        entry, bill = log.entry, bill_within(log, prices, period)
        root = roots[entry.path]
        fixed = {
            "session": root.header.id,
            "project": root.header.cwd or "(none)",
            "agent": root.header.agent,
        }
        misses += [(miss, entry.header.id) for miss in bill.misses]
        for line in bill.lines:
            names = fixed | {"model": line.model, "provider": line.provider or "(unknown)"}
            groups[tuple([names.get(unit) or name_of(unit, line.time) for unit in by])].add(line)
            total.add(line)
            days[name_of("day", line.time)] += line.usd or 0
            if root is not entry:
                alone[root.header.id].setdefault(entry.header.id, Sum()).add(line)
            if line.usd is None:
                unpriced[line.provider, line.model] += line.tally.calls
    rows = _rows(groups, by, {log.entry.header.id: log.entry for log in logs}, alone)
    dearest = nsmallest(DEAREST, misses, key=lambda pair: dearest_first(pair[0]))
    return Cost(
        total.row({}),
        rows,
        dict(sorted(days.items())),
        [Unpriced(*route, calls) for route, calls in unpriced.most_common()],
        sorted({model for _, model in unpriced}),
        [DearMiss(**asdict(miss), session=session) for miss, session in dearest],
        [log.entry.header.id for log in logs if log.entry.damage],
        not total.assumed_for,
    )


def total_of(logs: Iterable[Counted], prices: PriceTable, period: Period) -> CostRow:
    total = Sum()
    for log in logs:
        for line in bill_within(log, prices, period, misses=False).lines:
            total.add(line)
    return total.row({})


def bill_within(log: Counted, prices: PriceTable, period: Period, *, misses: bool = True) -> Bill:
    """The log's rows are read only if its lines and its dearest misses cannot tell."""
    bill = log.entry.bill
    if isinf(period.since) and isinf(period.until) and not log.repeated:
        return bill
    lines = tuple(
        line for line in bill.lines if period.since - QUARTER_MS < line.time < period.until
    )
    dearest = tuple(miss for miss in bill.misses if miss.time in period)
    is_cut = any(
        line.time < period.since or line.time + QUARTER_MS > period.until for line in lines
    )
    hides_misses = misses and len(dearest) < len(bill.misses) == DEAREST
    if lines and (log.repeated or is_cut or hides_misses):
        own = (charge for charge, is_billed in log.charges(prices) if is_billed)
        return Bill().plus((charge for charge in own if charge.call.time in period), prices)
    return evolve(bill, lines=lines, misses=dearest)


def _rows(
    groups: dict[tuple[str, ...], Sum],
    by: Sequence[str],
    entries: dict[str, Entry],
    alone: dict[str, dict[str, Sum]],
) -> list[CostRow]:
    def row(keys: dict[str, str], part: Sum, children: dict[str, Sum]) -> CostRow:
        if "session" not in keys:
            return part.row(keys)
        entry = entries[keys["session"]]
        below = tuple(row({"session": name}, child, {}) for name, child in children.items())
        return part.row(keys, entry.caption.title, entry.header.agent, below)

    rows = [
        row(
            dict(zip(by, names, strict=True)), part, alone.get(names[0], {}) if len(by) == 1 else {}
        )
        for names, part in sorted(groups.items())
    ]
    dated = [unit for unit in by if unit in CALENDAR_UNITS]
    return sorted(rows, key=lambda row: ([row.keys[unit] for unit in dated], -(row.usd or 0)))


def _roots(entries: Sequence[Entry]) -> dict[str, Entry]:
    """For each log's path, the session that it is billed under. A fork is billed by itself."""
    roots: dict[str, Entry] = {}
    for depth, entry in as_tree(
        entries, lambda e: (e.header.id, e.header.parent if e.header.subagent else None)
    ):
        if depth == 0:
            root = entry
        roots[entry.path] = root
    return roots
