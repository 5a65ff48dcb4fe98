"""The conversation: by pages, and as a file to keep."""

from pathlib import Path

from starlette.requests import Request

from fold_engine.dashboard.web import apart, hub_of, json_route, number, session_of
from fold_engine.reports.masking import masker_for
from fold_engine.reports.transcript import documents
from fold_engine.reports.transcript.entries import Filter, entries_of, masked, replay_transcript
from fold_engine.reports.transcript.pages import Page, page_of
from fold_engine.runtime.codec import to_json
from fold_projections.core.jsontext import Json
from fold_projections.secret_places import SECRET_PLACES
from fold_projections.session_title import SESSION_TITLE


async def page(request: Request) -> Json:
    query = request.query_params
    tools = tuple(query.get("tool", "").split())
    chosen = Filter(None, tools, bool(query.get("errors")), with_hidden=False)
    place = (number(request, "page"), number(request, "at"))
    found = await apart(hub_of(request).reporting, _page, session_of(request).path, chosen, *place)
    return {**to_json(found)}


async def document(request: Request) -> Json:
    """Secrets are masked unless `redact` is `no`. Any other value hides the home path too."""
    query, path = request.query_params, session_of(request).path
    choices = (query.get("format") == "html", query.get("redact", "").lower())
    return await apart(hub_of(request).reporting, _document, path, *choices)


def _page(path: Path, chosen: Filter, number: int | None, seq: int | None) -> Page:
    return page_of(replay_transcript(path), chosen, number, seq)


def _document(path: Path, as_html: bool, redact: str) -> Json:
    replay = replay_transcript(path, [SECRET_PLACES])
    title, entries = (
        replay.view(SESSION_TITLE).title or replay.header.id,
        entries_of(replay, Filter()),
    )
    mask = None if redact in ("no", "false", "0") else masker_for(replay, hides_home=bool(redact))
    if mask:
        title, entries = mask(title), (masked(entry, mask) for entry in entries)
    text = "".join((documents.html if as_html else documents.markdown)(title, entries))
    return {"text": text, "secrets": mask.count if mask else 0}


ROUTES = [
    json_route("GET", "/api/sessions/{id}/transcript", page),
    json_route("GET", "/api/sessions/{id}/document", document),
]
