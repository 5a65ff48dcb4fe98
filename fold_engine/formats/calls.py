"""A tool call in a few words."""

from typing import Any

import orjson

from fold_projections.core.bodies import PREVIEW_CHARS
from fold_projections.core.marks import SPILL_FILE

_COMMAND_KEYS = ("command", "cmd", "file_path", "path", "pattern", "query", "url", "description")


def command_of(arguments: str) -> str:
    """The argument that best says what a tool call does."""
    try:
        fields: Any = orjson.loads(arguments)
        for key in _COMMAND_KEYS:
            if key in fields:
                command = str(fields[key])
                return command if len(command) <= PREVIEW_CHARS else _abridged(command)
    except (ValueError, TypeError):
        pass  # Models write invalid JSON too.
    return arguments[:PREVIEW_CHARS]


def _abridged(command: str) -> str:
    """Keeps the name of a spill file, by which fold on arrival knows to leave the result alone."""
    found = SPILL_FILE.search(command)
    return f"{command[: PREVIEW_CHARS // 2]}…{found[0]}" if found else command[:PREVIEW_CHARS]
