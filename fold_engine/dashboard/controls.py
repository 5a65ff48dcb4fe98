"""Changing a session from the page. Only a confirmed action touches the host's lock."""

import asyncio
from contextlib import suppress
from functools import partial

from attrs import frozen
from starlette.requests import Request as WebRequest

from fold_engine.actions import progress, session_file
from fold_engine.actions.compaction import foreseen, hand_off, require_none_running
from fold_engine.actions.offline import ClosedLog, open_closed_log
from fold_engine.actions.planning import Action, Request, decide
from fold_engine.clock import now_ms
from fold_engine.dashboard.web import body_of, hub_of, json_route, latest, session_of
from fold_engine.errors import FoldEngineError, Held
from fold_engine.runtime.codec import to_json
from fold_projections.activity import ACTIVITY
from fold_projections.core.jsontext import Json


@frozen
class Asked:
    action: Action
    seq: int | None = None
    apply: bool = False


@frozen
class Switch:
    enabled: bool
    hours: float | None = None


async def status(request: WebRequest) -> Json:
    replay = await latest(request)
    name = replay.header.id
    return {
        "idle_cut": to_json(session_file.cut_status(name, replay.view(ACTIVITY))),
        "queued": to_json(session_file.load(name).waiting(now_ms())),
        "handoff": to_json(progress.load(name)),
    }


async def switch_idle_cut(request: WebRequest) -> Json:
    switch = await body_of(request, Switch)
    name = session_of(request).listed.id
    await asyncio.to_thread(session_file.switch_idle_cut, name, switch.enabled, switch.hours)
    return await status(request)


async def act(request: WebRequest) -> Json:
    """`outcome` is `preview`, `applied`, `queued` or, for a compaction, `started`."""
    asked, hub = await body_of(request, Asked), hub_of(request)
    log = await asyncio.to_thread(open_closed_log, session_of(request).path, hub.settings.current())
    answer = await asyncio.to_thread(_act, log, asked)
    if answer["outcome"] == "started":
        hub.spawn(asyncio.to_thread(_compact, log))
    return answer


def _act(log: ClosedLog, asked: Asked) -> Json:
    session = log.session
    request = Request(asked.action, asked.seq if asked.action == "unfold" else None)
    if asked.action == "compact":
        effect = foreseen(session)
        confirm, outcome = partial(_require_idle, log), "started"
    else:
        proposal = session.propose(decide(request, session.situation))
        effect = session.effect(proposal)
        confirm, outcome = partial(log.apply, proposal), "applied"
    if not (asked.apply and effect.changes):
        return {"outcome": "preview", **to_json(effect)}
    try:
        confirm()
    except Held:
        session_file.enqueue(session.header.id, request, session.situation.settings)
        outcome = "queued"
    return {"outcome": outcome, **to_json(effect)}


def _require_idle(log: ClosedLog) -> None:
    require_none_running(log.session.header.id)
    log.require_unheld()


def _compact(log: ClosedLog) -> None:
    with suppress(FoldEngineError, OSError):  # The page reads the outcome from the progress.
        hand_off(log)


ROUTES = [
    json_route("GET", "/api/sessions/{id}/controls", status),
    json_route("POST", "/api/sessions/{id}/idle-cut", switch_idle_cut),
    json_route("POST", "/api/sessions/{id}/actions", act),
]
