"""The settings page: built from the one definition, and saved only over what it showed."""

import asyncio
from typing import Any

from attrs import Factory, frozen
from starlette.requests import Request

from fold_engine.actions.template import choose_template, default_template, read_template
from fold_engine.dashboard.web import body_of, json_route
from fold_engine.errors import FoldEngineError, Refused
from fold_engine.runtime.codec import to_json
from fold_engine.settings import Settings
from fold_engine.settings.file import (
    load_settings,
    parse_settings,
    replace_broken_settings,
    save_settings,
    settings_path,
    settings_text,
)
from fold_engine.settings.options import BadSetting, changed, option_named, options, problems
from fold_engine.text import digest
from fold_engine.wording import note
from fold_projections.core.jsontext import Json


@frozen
class Draft:
    revision: str
    values: dict[str, Any] = Factory(dict)
    template: str | None = None
    save: bool = False


@frozen
class Mended:
    text: str


async def show(request: Request) -> Json:
    """A file that cannot be read is given as `text`, with why it is `broken`."""
    try:
        settings = load_settings()
    except FoldEngineError as error:
        text = settings_path().read_text("utf-8-sig", "replace")
        return {"broken": str(error.note), "text": text}
    template, problem = _template(settings)
    return {
        "revision": digest(settings_text() + template),
        "options": [to_json(o) | {"value": o.read(settings)} for o in options().values()],
        "template": template,
        "template_problem": problem,
        "default_template": default_template(settings),
    }


async def check(request: Request) -> Json:
    """Every problem by its key, and the default template as the draft would have it."""
    draft, settings = await body_of(request, Draft), load_settings()
    found = _problems(settings, draft)
    language = {key: value for key, value in draft.values.items() if key == "compact.language"}
    return {
        "problems": {problem.key: str(problem) for problem in found},
        "default_template": default_template(changed(settings, language)),
    }


async def check_or_save(request: Request) -> Json:
    await asyncio.to_thread(_check_or_save, await body_of(request, Draft))
    return await show(request)


async def mend(request: Request) -> Json:
    await asyncio.to_thread(replace_broken_settings, (await body_of(request, Mended)).text)
    return await show(request)


def _template(settings: Settings) -> tuple[str, str | None]:
    try:
        return read_template(settings), None
    except FoldEngineError as error:
        return "", str(error.note)


def _problems(settings: Settings, draft: Draft) -> list[BadSetting]:
    barred = [key for key in draft.values if option_named(key).file_only]
    refused = [BadSetting(key, note("setting-file-only")) for key in barred]
    return refused + problems(settings, draft.values)


def _check_or_save(draft: Draft) -> None:
    text = settings_text()
    settings = parse_settings(text)
    if found := _problems(settings, draft):
        raise found[0]
    if draft.save:
        if draft.revision != digest(text + _template(settings)[0]):
            raise Refused(note("settings-changed-meanwhile"))
        save_settings(draft.values, based_on=text)
        if draft.template is not None:
            choose_template(draft.template)


ROUTES = [
    json_route("GET", "/api/settings", show),
    json_route("POST", "/api/settings", check_or_save),
    json_route("POST", "/api/settings/check", check),
    json_route("POST", "/api/settings/mend", mend),
]
