"""A tool call in a few words."""

from typing import Any

import orjson

from fold_projections.core.bodies import PREVIEW_CHARS

_COMMAND_KEYS = ("command", "cmd", "file_path", "path", "pattern", "query", "url", "description")


def command_of(arguments: str) -> str:
    """The argument that best says what a tool call does."""
    try:
        fields: Any = orjson.loads(arguments)
        for key in _COMMAND_KEYS:
            if key in fields:
                return str(fields[key])[:PREVIEW_CHARS]
    except (ValueError, TypeError):
        pass  # Models write invalid JSON too.
    return arguments[:PREVIEW_CHARS]
