"""A log's first line."""

from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from pathlib import Path

from fold_engine.errors import BadLog
from projections.core.events import Header
from projections.core.jsontext import Json, loads_or_none

NEWEST_FORMAT = 4

_NAME_A_LOG = "Name a DSH session log; `fold-engine sessions` lists them."


def parse_header(path: Path, line: bytes) -> Header:
    if line.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise BadLog(path, "line 1", "the file is UTF-16", "Save it as UTF-8, as the host does.")
    row = loads_or_none(line.removeprefix(BOM_UTF8))
    if not isinstance(row, dict) or row.get("type") != "session" or not _text(row, "id"):
        raise BadLog(path, "line 1", "this is not a session header", _NAME_A_LOG)
    version = row.get("version")
    if type(version) is not int or not 0 <= version <= NEWEST_FORMAT:
        problem = f"log format version {version!r} is unknown (0 to {NEWEST_FORMAT} are known)"
        raise BadLog(path, "line 1", problem, "Upgrade fold-engine.")
    return header_of(row)


def header_of(row: Json) -> Header:
    return Header(
        id=row["id"],
        format=row["version"],
        created_at=_count(row, "createdAt"),
        cwd=_text(row, "cwd"),
        parent=_text(row, "parentSession"),
        subagent=row.get("origin") == "subagent",
        preset=_text(row, "agentPreset"),
        inherited=None if row.get("isSeeded") is True else _count(row, "seedLength"),
    )


def _text(row: Json, key: str) -> str | None:
    value = row.get(key)
    return value if isinstance(value, str) else None


def _count(row: Json, key: str) -> int:
    value = row.get(key)
    return value if type(value) is int else 0
