"""The conversation: by pages, and as a file to keep."""

from pathlib import Path

from starlette.requests import Request

from fold_engine.dashboard.web import apart, hub_of, json_route, number, session_of
from fold_engine.reports.transcript import documents
from fold_engine.reports.transcript.entries import Filter, entries_of
from fold_engine.reports.transcript.pages import Page, page_of
from fold_engine.runtime.codec import to_json
from fold_engine.runtime.replay import replay_or_salvage
from fold_projections.caption import CAPTION
from fold_projections.core.jsontext import Json


async def page(request: Request) -> Json:
    query = request.query_params
    tools = tuple(query.get("tool", "").split())
    chosen = Filter(None, tools, bool(query.get("errors")), with_hidden=False)
    place = (number(request, "page"), number(request, "at"))
    found = await apart(hub_of(request).reporting, _page, session_of(request).path, chosen, *place)
    return {**to_json(found)}


async def document(request: Request) -> Json:
    """`secrets` were masked if that was asked for, and otherwise seem to be in the text."""
    query, path = request.query_params, session_of(request).path
    choices = (query.get("format") == "html", bool(query.get("redact")))
    return await apart(hub_of(request).reporting, _document, path, *choices)


def _page(path: Path, chosen: Filter, number: int | None, seq: int | None) -> Page:
    return page_of(entries_of(replay_or_salvage(path, ()), chosen), number, seq)


def _document(path: Path, as_html: bool, redact: bool) -> Json:
    from fold_engine.reports.transcript.secrets import Redactor

    replay = replay_or_salvage(path, [CAPTION])
    title, entries = replay.view(CAPTION).title or replay.header.id, entries_of(replay, Filter())
    redactor = Redactor(title, entries_of(replay, Filter()))
    if redact:
        title, entries = redactor.mask(title), map(redactor.masked, entries)
    text = "".join((documents.html if as_html else documents.markdown)(title, entries))
    return {"text": text, "secrets": redactor.found}


ROUTES = [
    json_route("GET", "/api/sessions/{id}/transcript", page),
    json_route("GET", "/api/sessions/{id}/document", document),
]
