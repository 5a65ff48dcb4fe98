"""Changing a session from the page. Only a confirmed action touches the host's lock."""

import asyncio
import threading
from contextlib import suppress
from functools import partial
from typing import Literal

from attrs import frozen
from starlette.requests import Request as WebRequest

from fold_engine.actions import progress, session_file
from fold_engine.actions.bridge_status import recent_warnings, why_bridge_is_idle, why_no_idle_cut
from fold_engine.actions.compaction import hand_off, preview_effect, require_none_running
from fold_engine.actions.offline import ClosedLog, open_closed_log
from fold_engine.actions.planning import Request, decide
from fold_engine.clock import now_ms
from fold_engine.dashboard.web import body_of, hub_of, json_route, latest, session_of
from fold_engine.errors import FoldEngineError, Held, Refused
from fold_engine.formats.homes import home_of
from fold_engine.policies.truncate import cut_now
from fold_engine.runtime.codec import to_json
from fold_engine.text import digest
from fold_engine.wording import note
from fold_projections.activity import ACTIVITY
from fold_projections.core.jsontext import Json


@frozen
class Asked:
    """`previewed` is the `mark` of the preview that is being confirmed."""

    action: Literal["fold", "unfold", "truncate", "compact", "rewind"]
    seq: int | None = None
    apply: bool = False
    previewed: str | None = None


@frozen
class Switch:
    enabled: bool
    hours: float | None = None


async def status(request: WebRequest) -> Json:
    """`unattended` and `no_idle_cut` say why the bridge will not do what waits for it."""
    replay, settings = await latest(request), hub_of(request).settings.current()
    name, place = replay.header.id, (replay.path, replay.header, settings)
    return {
        "idle_cut": to_json(session_file.cut_status(name, replay.view(ACTIVITY))),
        "queued": to_json(session_file.load(name).waiting(now_ms())),
        "handoff": to_json(progress.load(name)),
        "unattended": to_json(why_bridge_is_idle(*place)),
        "warnings": recent_warnings(home_of(replay.path)),
        "no_idle_cut": to_json(why_no_idle_cut(*place)),
    }


async def switch_idle_cut(request: WebRequest) -> Json:
    switch = await body_of(request, Switch)
    name = session_of(request).listed.id
    await asyncio.to_thread(session_file.switch_idle_cut, name, switch.enabled, switch.hours)
    return await status(request)


async def cancel(request: WebRequest) -> Json:
    queued = await body_of(request, Request)
    await asyncio.to_thread(session_file.dequeue, session_of(request).listed.id, queued)
    return await status(request)


async def act(request: WebRequest) -> Json:
    """`outcome` is `preview`, `applied`, `queued` or, for a compaction, `started`."""
    asked, hub = await body_of(request, Asked), hub_of(request)
    log = await asyncio.to_thread(open_closed_log, session_of(request).path, hub.settings.current())
    return await asyncio.to_thread(_act, log, asked)


def _act(log: ClosedLog, asked: Asked) -> Json:
    session, request = log.session, _request(log, asked)
    if asked.action == "compact":
        effect, confirm, outcome = preview_effect(session), partial(_start_handoff, log), "started"
    else:
        proposal = session.propose(decide(request, session.situation) if request else log.rewind())
        effect, confirm, outcome = session.effect(proposal), partial(log.apply, proposal), "applied"
    mark = digest(repr(effect.changes))
    if not (asked.apply and effect.changes and asked.previewed in (None, mark)):
        outcome = "preview"
    else:
        try:
            confirm()
        except Held:
            _queue(log, request)
            outcome = "queued"
    return {
        **to_json(effect),
        "outcome": outcome,
        "mark": mark,
        "summary": str(effect.summary),
        "consequence": str(note(f"consequence-{asked.action}")),
    }


def _request(log: ClosedLog, asked: Asked) -> Request | None:
    """A cut names its end, so that from the queue it takes no turn that its user has not seen."""
    if asked.action == "truncate":
        cuts = cut_now(log.session.situation)
        return Request("truncate", cuts[0].span[-1].origin if cuts else None)
    if asked.action == "rewind":
        return None
    return Request(asked.action, None if asked.action == "compact" else asked.seq)


def _queue(log: ClosedLog, request: Request | None) -> None:
    header, settings = log.session.header, log.session.situation.settings
    if request is None:
        raise Refused(note("rewind-while-open"))
    if why := why_bridge_is_idle(log.path, header, settings):
        raise Refused(note("held-and-unattended", why))
    session_file.enqueue(header.id, request, settings)


def _start_handoff(log: ClosedLog) -> None:
    def write() -> None:
        with suppress(FoldEngineError, OSError):  # The page reads the outcome from the progress.
            hand_off(log)

    require_none_running(log.session.header.id)
    log.require_unheld()
    threading.Thread(target=write, daemon=True).start()  # Ctrl-C must not wait for a model.


ROUTES = [
    json_route("GET", "/api/sessions/{id}/controls", status),
    json_route("POST", "/api/sessions/{id}/idle-cut", switch_idle_cut),
    json_route("POST", "/api/sessions/{id}/actions", act),
    json_route("POST", "/api/sessions/{id}/cancel", cancel),
]
