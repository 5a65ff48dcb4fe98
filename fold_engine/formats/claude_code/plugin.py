"""How Claude Code takes a plugin, and what it tells one."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from fold_engine.formats.jsonl.rows import objects, text
from fold_projections.core.jsontext import Json

PROGRAM = "claude"
CONFIG = "settings.json"
ADD, REMOVE = "install", "uninstall"
HOOK_SOURCE = "hook_additional_context"

_TAIL_BYTES = 1 << 18


def manifests(about: Json, server: Json) -> dict[str, Json]:
    return {".claude-plugin/plugin.json": about | {"mcpServers": {"fold": server}}}


def listed(listing: Any, plugin: str) -> tuple[str, bool] | None:
    found = next((item for item in objects(listing) if item.get("id") == plugin), None)
    if found is None:
        return None
    # A plugin from a folder is loaded in place, whatever version was installed.
    return text(found.get("folderVersion") or found.get("version")), found.get("enabled") is True


def parsed(config: str) -> object:
    return json.loads(config or "{}")


def without_leftovers(config: str, plugin: str) -> str:
    """Its own commands leave two empty tables."""
    if type(settings := parsed(config)) is not dict:
        return config
    empty = [key for key in ("enabledPlugins", "extraKnownMarketplaces") if settings.get(key) == {}]
    kept = {key: value for key, value in settings.items() if key not in empty}
    return json.dumps(kept, indent=2, ensure_ascii=False) + "\n" if empty else config


def hooks_problem(program: str, plugin: str) -> str | None:
    """It runs the hooks of every enabled plugin."""
    return None


def calling_log(meta: Json, newest_first: Iterable[Path]) -> Path | None:
    """The variable is set as the server starts, so it is stale after /clear or /resume."""
    if not (call := text(meta.get("claudecode/toolUseId"))):
        return None
    logs = list(newest_first)
    started_as = (log for log in logs if log.stem == os.environ.get("CLAUDE_CODE_SESSION_ID"))
    return next((log for log in logs[:8] if _ends_with_call(log, call)), next(started_as, None))


def _ends_with_call(log: Path, call: str) -> bool:
    with suppress(OSError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
        return f'"id":{json.dumps(call)}'.encode() in file.read()
    return False
