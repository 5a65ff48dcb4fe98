"""The bill shared out over what filled the context: an estimate that adds up to it.

A request's uncached tokens are charged first to what is new in it, as reading. The rest of its
prompt's price is spread by size over what was there before, as carrying.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from heapq import nlargest
from pathlib import Path

from attrs import Factory, define, frozen

from fold_engine.catalog.bills import DEAREST
from fold_engine.catalog.copies import Counted
from fold_engine.errors import BadLog
from fold_engine.formats import open_log
from fold_engine.prices import PriceTable, Rates
from fold_engine.reports.cost.bill import bill_within
from fold_engine.reports.cost.periods import Period
from fold_engine.runtime.replay import placing_faults
from fold_engine.runtime.runner import Runner
from fold_projections import charges
from fold_projections.billing import Call
from fold_projections.charges import CHARGE_EVENTS
from fold_projections.core.events import Answer, Event, Message, Rollback, Usage
from fold_projections.core.nodes import Node, Surface

HEADER, OUTPUT, SIDE_CALLS = "(system prompt and tools)", "(output)", "(other calls)"
UNLOGGED = "(not in the log)"
_NOTHING_USD = 1e-12  # What rounding leaves.
_NOT_TOOLS = {
    "system": HEADER,
    "human": "(prompts)",
    "injected": "(injected)",
    "summary": "(summaries)",
    "assistant": "(earlier answers)",
    "tool": "(unknown tool)",
}


@define
class Share:
    """Of one tool, or of another part of the bill, whose key is in brackets."""

    key: str
    usd: float = 0.0
    read_usd: float = 0.0
    carry_usd: float = 0.0
    results: int = 0
    tokens: int = 0

    def add(self, read: float, carry: float = 0.0, results: int = 0, tokens: int = 0) -> None:
        self.usd, self.read_usd, self.carry_usd = (
            self.usd + read + carry,
            self.read_usd + read,
            self.carry_usd + carry,
        )
        self.results, self.tokens = self.results + results, self.tokens + tokens


@frozen
class DearResult:
    session: str
    seq: int
    tool: str | None
    command: str | None
    tokens: int
    requests: int
    usd: float


@define
class Shares:
    rows: dict[str, Share] = Factory(dict)
    results: list[DearResult] = Factory(list)

    def of(self, key: str) -> Share:
        return self.rows.get(key) or self.rows.setdefault(key, Share(key))

    def keep(self, results: Iterable[DearResult]) -> None:
        self.results = nlargest(DEAREST, [*self.results, *results], key=lambda result: result.usd)


@frozen
class ByTool:
    rows: list[Share]
    results: list[DearResult]


# Runs some work over logs, and gives the results for those that can be read.
OverLogs = Callable[[Callable[[Path], Shares], list[Path]], Iterable[Shares]]


def by_tool(
    logs: Sequence[Counted], prices: PriceTable, period: Period, over_logs: OverLogs
) -> ByTool:
    billed = [log for log in logs if bill_within(log, prices, period, misses=False).lines]
    repeated = {log.entry.path: log.repeated_seqs(prices) for log in billed if log.repeated}
    total = Shares()
    for shares in over_logs(
        partial(shares_of, prices, period, repeated), [Path(log.entry.path) for log in billed]
    ):
        total.keep(shares.results)
        for row in shares.rows.values():
            total.of(row.key).add(row.read_usd, row.carry_usd, row.results, row.tokens)
    rows = (row for row in total.rows.values() if row.usd > _NOTHING_USD)
    return ByTool(sorted(rows, key=lambda row: -row.usd), total.results)


def shares_of(
    prices: PriceTable, period: Period, repeated: Mapping[str, frozenset[int]], path: Path
) -> Shares:
    """`repeated` holds, by path, the seqs of calls that another file bills."""
    skipped = repeated.get(str(path), frozenset())
    try:
        return _shares(path, prices, period, skipped, salvage=False)
    except BadLog:
        return _shares(path, prices, period, skipped, salvage=True)


def _shares(
    path: Path, prices: PriceTable, period: Period, skipped: frozenset[int], *, salvage: bool
) -> Shares:
    with open_log(path, salvage=salvage) as log, placing_faults(path):
        fold, sharer = Runner(log.header), _Sharer(log.header.id)
        charging, first_own = charges.start(log.header), log.inherited_events()

        def bill(call: Call | None, event: Event | None) -> None:
            is_own = (
                call and call.seq >= first_own and call.seq not in skipped and call.time in period
            )
            if call and call.usage and is_own:
                rates = prices.rates(call.model, call.time, call.provider, call.usage.prompt)
                if rates and isinstance(event, Answer):
                    sharer.request(event.surface, call.usage, rates)
                elif rates:
                    sharer.shares.of(SIDE_CALLS).add(rates.usd(call.usage))

        for event in fold.walk(
            log.scan(lambda kind, name: issubclass(kind, CHARGE_EVENTS) or fold.wants(kind, name))
        ):
            if isinstance(event, CHARGE_EVENTS):
                charging, charge = charges.step(charging, event)
                bill(charge.call if charge else None, event)
                sharer.follow(event, fold.surface)
        bill(charging.streaming, None)
    sharer.settle(list(sharer.carried))
    return sharer.shares


@frozen
class _Carried:
    node: Node
    read_usd: float
    from_rate: float
    from_request: int


class _Sharer:
    """Carrying is one running sum for each token, so that no request walks the context."""

    def __init__(self, session: str) -> None:
        self.session, self.shares = session, Shares()
        self.carried: dict[int, _Carried] = {}
        self._new: dict[int, Node] = {}
        self._usd_per_token, self._requests = 0.0, 0

    def request(self, surface: Surface, usage: Usage, rates: Rates) -> None:
        new = sum(node.tokens for node in self._new.values())
        old, output = surface.total - new, usage.output * rates.output / 1e6
        prompt = rates.usd(usage) - output
        fresh = min(usage.input + usage.cache_write, usage.prompt * new / max(surface.total, 1))
        reading = fresh * rates.fresh(usage) / 1e6
        self.shares.of(OUTPUT).add(output)
        rate = (prompt - reading) / old if old else 0.0
        unlogged = rate * (surface.route.unlogged_tokens or 0)
        self.shares.of(UNLOGGED).add(0, unlogged)
        header = rate * surface.route.tokens if old else prompt - reading
        self.shares.of(HEADER).add(0, header - unlogged)
        self._usd_per_token += rate
        for seq, node in self._new.items():
            self.carried[seq] = _Carried(
                node, reading * node.tokens / new if new else 0, self._usd_per_token, self._requests
            )
        self._new, self._requests = {}, self._requests + 1

    def follow(self, event: Event, after: Surface) -> None:
        if isinstance(event, Message | Rollback) and (removed := event.removed):
            self.settle([node.seq for node in removed])
        if isinstance(event, Rollback):
            self._new |= {node.seq: node for node in event.restored}
        elif isinstance(event, Message):
            nodes = after.nodes
            self._new[event.seq] = (
                nodes.between(event.seq, event.seq)[0] if event.replaces else nodes.tail[-1]
            )

    def settle(self, seqs: Iterable[int]) -> None:
        results = []
        for seq in seqs:
            self._new.pop(seq, None)
            if item := self.carried.pop(seq, None):
                node = item.node
                carry = node.tokens * (self._usd_per_token - item.from_rate)
                is_result = node.category == "tool" and not node.rewrite
                share = self.shares.of(node.tool or _NOT_TOOLS[node.category])
                share.add(item.read_usd, carry, is_result, node.tokens if is_result else 0)
                if is_result:
                    requests = self._requests - item.from_request
                    results.append(
                        DearResult(
                            self.session,
                            seq,
                            node.tool,
                            node.command,
                            node.tokens,
                            requests,
                            item.read_usd + carry,
                        )
                    )
        self.shares.keep(results)
