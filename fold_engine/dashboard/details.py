"""What the page loads on demand about one session."""

import asyncio
from pathlib import Path

from anyio import to_process
from starlette.exceptions import HTTPException
from starlette.requests import Request

from fold_engine.dashboard.web import hub_of, json_route, number, session_of
from fold_engine.formats import in_their_places
from fold_engine.reports.cost.bill import cost_of
from fold_engine.reports.cost.periods import Period
from fold_engine.runtime.codec import to_json
from fold_engine.runtime.context import difference, previous_request
from fold_engine.runtime.replay import replay_log, source_of
from fold_engine.simulator.contenders import standard_policies
from fold_engine.simulator.report import summarise
from fold_engine.simulator.scenario import Scenario, simulate_log
from fold_projections.core.jsontext import Json
from fold_projections.core.nodes import Node, composition
from fold_projections.core.tokens import OVERHEAD, json_tokens


async def context(request: Request) -> Json:
    return await asyncio.to_thread(_context, session_of(request).path, number(request, "at"))


async def message(request: Request) -> Json:
    return await asyncio.to_thread(_message, session_of(request).path, number(request, "seq") or 0)


async def cost(request: Request) -> Json:
    hub, session = hub_of(request), session_of(request)
    await hub.open(session, replay=False)
    logs, prices = hub.counted(hub.roster.family(session)), hub.prices.current()
    by_day = cost_of(logs, ["day"], prices, Period())
    by_model = cost_of(logs, ["model"], prices, Period())
    return {**to_json(by_day), "models": to_json(by_model.rows)}


async def audit(request: Request) -> Json:
    found = await session_of(request).run_audit()
    hub_of(request).changed.send()
    if found is None:
        raise HTTPException(404, "The session is gone.")
    return {**to_json(*await asyncio.to_thread(in_their_places, [found.report]))}


async def simulation(request: Request) -> Json:
    hub, window = hub_of(request), number(request, "window")
    policies = standard_policies(hub.settings.current())
    model = request.query_params.get("model")
    scenario = Scenario(
        hub.prices.current(), hub.settings.current(), policies, max(0, window or 0) or None, model
    )
    simulated = await to_process.run_sync(
        simulate_log, scenario, session_of(request).path, cancellable=True
    )
    return {**to_json(summarise(policies, [simulated])), "models": scenario.prices.models}


def _context(path: Path, at: int | None) -> Json:
    """Everything but the messages' text."""
    replay = replay_log(path, (), at)
    surface = replay.surface
    preamble = source_of(replay).preamble(surface)
    earlier = replay_log(path, (), previous_request(path, replay.as_of_seq))
    return {
        "as_of_seq": replay.as_of_seq,
        "composition": composition(surface.tokens, surface.route),
        "window": surface.route.window,
        "system": preamble.system,
        "tools": [
            {"tokens": json_tokens(tool) - OVERHEAD, "schema": tool} for tool in preamble.tools
        ],
        "nodes": to_json([node for node in surface.nodes if node.tokens]),
        "diff": to_json(difference(earlier, replay)),
    }


def _message(path: Path, seq: int) -> Json:
    """One message's text, and the nodes that it hid."""
    if not (event := source_of(replay_log(path, (), seq)).messages([seq]).get(seq)):
        raise HTTPException(404, f"Seq {seq} is not a message.")
    hid: tuple[Node, ...] = ()
    if event.replaces:
        hid = replay_log(path, (), seq - 1).surface.nodes.between(*event.replaces)
    return {"seq": seq, "text": event.body.readable, "hid": to_json(hid)}


ROUTES = [
    json_route("GET", "/api/sessions/{id}/context", context),
    json_route("GET", "/api/sessions/{id}/messages/{seq}", message),
    json_route("GET", "/api/sessions/{id}/cost", cost),
    json_route("GET", "/api/sessions/{id}/audit", audit),
    json_route("GET", "/api/sessions/{id}/simulation", simulation),
]
