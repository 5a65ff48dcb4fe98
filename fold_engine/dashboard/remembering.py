"""Search, and the memory page."""

import asyncio

from attrs import frozen
from starlette.requests import Request

from fold_engine.dashboard.web import body_of, hub_of, json_route
from fold_engine.recall import journal
from fold_engine.recall.extraction import projects_at
from fold_engine.recall.search import Scope, search
from fold_engine.runtime.codec import to_json
from fold_projections.core.jsontext import Json
from fold_projections.memory import Kind


@frozen
class Written:
    text: str
    kind: Kind = "fact"


async def recall(request: Request) -> Json:
    hub, query = hub_of(request), request.query_params
    chosen = [s for s in hub.sessions if query.get("session") in (None, s.listed.id)]

    def find() -> Json:
        projects = projects_at(*(session.listed.cwd for session in chosen))
        scope = Scope([s.path for s in chosen], projects, hub.settings.current().memory)
        return {
            "hits": to_json(search(query.get("q", ""), scope, limit=30, everything="all" in query))
        }

    return await asyncio.to_thread(find)


async def entries(request: Request) -> Json:
    return {"entries": to_json(list(journal.read().entries.values()))}


async def add(request: Request) -> Json:
    written = await body_of(request, Written)
    await asyncio.to_thread(journal.add, [journal.new_entry(written.kind, written.text)])
    return await entries(request)


async def edit(request: Request) -> Json:
    written = await body_of(request, Written)
    await asyncio.to_thread(journal.edit, request.path_params["name"], written.text, written.kind)
    return await entries(request)


async def forget(request: Request) -> Json:
    await asyncio.to_thread(journal.forget, [request.path_params["name"]])
    return await entries(request)


ROUTES = [
    json_route("GET", "/api/recall", recall),
    json_route("GET", "/api/memory", entries),
    json_route("POST", "/api/memory", add),
    json_route("PUT", "/api/memory/{name}", edit),
    json_route("DELETE", "/api/memory/{name}", forget),
]
