"""Bills, savings and prices: of one session with its subagents, or of all."""

import asyncio
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

from attrs import asdict, frozen
from starlette.requests import Request

from fold_engine.catalog.copies import Counted
from fold_engine.clock import now_ms
from fold_engine.dashboard.web import apart, body_of, hub_of, json_route, session_of
from fold_engine.prices import PriceTable
from fold_engine.prices.file import add_price, own_prices, remove_price, spelling
from fold_engine.reports.cost.bill import BY_TOOL, cost_of, grouping
from fold_engine.reports.cost.budget import allowances
from fold_engine.reports.cost.periods import period_of
from fold_engine.reports.cost.tools import Shares, by_tool
from fold_engine.reports.savings import Saving, saving_of, total_of
from fold_engine.runtime.codec import to_json
from fold_engine.runtime.many import Workers
from fold_projections.core.jsontext import Json

_IN_TURN = Workers(jobs=1)


@frozen
class Spelled:
    price: str


@frozen
class Price:
    model: str
    cache_hit: float
    cache_miss: float
    output: float
    provider: str | None = None


async def cost(request: Request) -> Json:
    """`keys` names the very log that is billed for each session."""
    hub, query, now = hub_of(request), request.query_params, now_ms()
    logs, prices, settings = await _logs(request), hub.prices.current(), hub.settings.current()
    period = period_of(query.get("since"), query.get("until"), query.get("zone"), now)
    by, everything = grouping(query.get("by") or "day"), hub.counted(hub.roster.sessions)

    def bill() -> Json:
        return {
            **to_json(cost_of(logs, ["agent"] if by == BY_TOOL else by, prices, period)),
            "models": to_json(cost_of(logs, ["model"], prices, period).rows),
            "budget": to_json(allowances(everything, prices, settings, period.zone, now)),
        }

    document = await asyncio.to_thread(bill)
    if by == BY_TOOL:
        shares = await apart(hub.reporting, by_tool, logs, prices, period, _over_logs)
        document |= to_json(shares)
    keys = {str(s.path): hub.roster.key_of(s) for s in hub.roster.sessions}
    return document | {
        "titles": {log.entry.header.id: log.entry.caption.title for log in logs},
        "keys": {log.entry.header.id: keys.get(log.entry.path) for log in logs},
        "zone": str(period.zone or datetime.now().astimezone().tzname()),
        "currency": settings.money.unit,
    }


async def savings(request: Request) -> Json:
    hub = hub_of(request)
    paths = [Path(log.entry.path) for log in await _logs(request)]
    total = await apart(hub.reporting, _total_saving, hub.prices.current(), paths)
    return {**to_json(total), "summary": str(total.summary(hub.settings.current().money.unit))}


async def price(request: Request) -> Json:
    given = asdict(await body_of(request, Price))
    entry = {"models": [given.pop("model")]} | {k: v for k, v in given.items() if v is not None}
    await asyncio.to_thread(add_price, entry)
    return {}


async def prices(request: Request) -> Json:
    return {"prices": list(map(spelling, own_prices()))}


async def unprice(request: Request) -> Json:
    await asyncio.to_thread(remove_price, (await body_of(request, Spelled)).price)
    return {}


async def _logs(request: Request) -> list[Counted]:
    hub = hub_of(request)
    if "id" not in request.path_params:
        await hub.loaded.wait()
        return hub.counted(hub.roster.sessions)
    await hub.open(session := session_of(request), replay=False)
    return hub.counted(hub.roster.family(session))


def _over_logs(work: Callable[[Path], Shares], logs: list[Path]) -> Iterator[Shares]:
    return (read.value for read in _IN_TURN.map(work, logs) if read.value)


def _total_saving(prices: PriceTable, logs: list[Path]) -> Saving:
    found = _IN_TURN.map(lambda log: saving_of(prices, log), logs)
    rows = [read.value for read in found if read.value and not read.value.is_nothing]
    return total_of(rows)


ROUTES = [
    json_route("GET", "/api/cost", cost),
    json_route("GET", "/api/savings", savings),
    json_route("GET", "/api/sessions/{id}/cost", cost),
    json_route("GET", "/api/sessions/{id}/savings", savings),
    json_route("GET", "/api/prices", prices),
    json_route("POST", "/api/prices", price),
    json_route("POST", "/api/prices/remove", unprice),
]
