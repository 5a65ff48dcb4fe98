"""How Codex takes a plugin, and what it tells one."""

import subprocess
import threading
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fold_engine.formats.codex.format import HOME_VARIABLE
from fold_engine.formats.jsonl.rows import fields, objects, text
from fold_projections.core.jsontext import Json, dumps, loads_or_none

PROGRAM = "codex"
CONFIG = "config.toml"
ADD, REMOVE = "add", "remove"
HOOK_SOURCE = "codex"

_PATIENCE_SECONDS = 20


def manifests(about: Json, server: Json) -> dict[str, Json]:
    """A server gets only the variables that it names.

    It is not marked `required`, since Codex would then not start once fold-engine is deleted.
    """
    return {
        ".codex-plugin/plugin.json": about | {"mcpServers": "./codex.mcp.json"},
        "codex.mcp.json": {"mcpServers": {"fold": server | {"env_vars": [HOME_VARIABLE]}}},
    }


def listed(listing: Any, plugin: str) -> tuple[str, bool] | None:
    installed = objects(fields(listing).get("installed"))
    found = next((item for item in installed if item.get("pluginId") == plugin), None)
    return (text(found.get("version")), found.get("enabled") is True) if found else None


def parsed(config: str) -> object:
    return tomllib.loads(config)


def without_leftovers(config: str, plugin: str) -> str:
    """Its own commands leave the record that the user trusted the plugin's hooks."""
    import tomlkit

    states = fields(fields(tomllib.loads(config).get("hooks")).get("state"))
    if not (ours := [key for key in states if key.startswith(f"{plugin}:")]):
        return config
    document: Any = tomlkit.parse(config)
    for key in ours:
        del document["hooks"]["state"][key]
    if len(ours) == len(states) and "state" in document.get("hooks", {}):
        del document["hooks"]["state"]
    if "hooks" in document and not document["hooks"]:
        del document["hooks"]
    return tomlkit.dumps(document)


def hooks_problem(program: str, plugin: str) -> str | None:
    """Codex skips a hook in silence until its user has trusted it, and again once it changes."""
    if not (hooks := hooks_of(program, plugin)):
        return "Codex does not say whether its hooks are trusted; start `codex` and type /hooks"
    if any(hook.get("trustStatus") not in ("trusted", "managed") for hook in hooks):
        return (
            "Codex skips its hooks until you trust them; start `codex`, type /hooks, and trust "
            "those of fold-engine"
        )
    if not all(hook.get("enabled") for hook in hooks):
        return "a hook is switched off; start `codex`, type /hooks, and switch it on"
    return None


def hooks_of(program: str, plugin: str) -> list[Json]:
    """As Codex itself lists them, since only it can tell whether a trusted hash still fits."""
    client = {"clientInfo": {"name": "fold-engine", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": client},
        {"method": "initialized"},
        {"id": 2, "method": "hooks/list", "params": {}},
    ]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [program, "app-server"], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
    ) as server:
        assert server.stdin and server.stdout  # noqa: PT018
        deadline = threading.Timer(_PATIENCE_SECONDS, server.terminate)
        deadline.start()
        try:
            server.stdin.write(b"".join(dumps(message) + b"\n" for message in messages))
            server.stdin.flush()
            answers = (fields(loads_or_none(line)) for line in server.stdout)
            answer: Json = next((answer for answer in answers if answer.get("id") == 2), {})
            server.communicate()
        finally:
            deadline.cancel()
    folders = objects(fields(answer.get("result")).get("data"))
    hooks = (hook for folder in folders for hook in objects(folder.get("hooks")))
    return [hook for hook in hooks if hook.get("pluginId") == plugin]


def calling_log(meta: Json, newest_first: Iterable[Path]) -> Path | None:
    thread = text(meta.get("threadId"))
    return (
        next((log for log in newest_first if f"-{thread}." in log.name), None) if thread else None
    )
