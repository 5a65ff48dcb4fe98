"""The settings page: built from the one definition, and saved only over what it showed."""

import asyncio
from typing import Any

from attrs import Factory, frozen
from starlette.requests import Request

from fold_engine.actions.template import default_template, read_template, save_template
from fold_engine.dashboard.web import body_of, json_route
from fold_engine.errors import Refused
from fold_engine.runtime.codec import to_json
from fold_engine.settings.file import parse_settings, save_settings, settings_text
from fold_engine.settings.options import BadSetting, changed, option_named, options
from fold_engine.text import digest
from fold_engine.wording import note
from fold_projections.core.jsontext import Json


@frozen
class Draft:
    revision: str
    values: dict[str, Any] = Factory(dict)
    template: str | None = None
    save: bool = False


async def show(request: Request) -> Json:
    text = settings_text()
    settings = parse_settings(text)
    template = read_template(settings)
    return {
        "revision": digest(text + template),
        "options": [to_json(o) | {"value": o.read(settings)} for o in options().values()],
        "template": template,
        "default_template": default_template(settings),
    }


async def check_or_save(request: Request) -> Json:
    await asyncio.to_thread(_check_or_save, await body_of(request, Draft))
    return await show(request)


def _check_or_save(draft: Draft) -> None:
    for key in draft.values:
        if option_named(key).file_only:
            raise BadSetting(key, "can be changed only in the settings file")
    text = settings_text()
    settings = parse_settings(text)
    changed(settings, draft.values)
    if draft.save:
        if draft.revision != digest(text + read_template(settings)):
            raise Refused(note("settings-changed-meanwhile"))
        save_settings(draft.values, based_on=text)
        if draft.template is not None:
            save_template(draft.template)


ROUTES = [
    json_route("GET", "/api/settings", show),
    json_route("POST", "/api/settings", check_or_save),
]
