"""A session's subagents, and theirs, wherever they lie."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from fold_engine.catalog.shelf import shelved
from fold_engine.formats.discovery import possible_subagents, read_header
from fold_projections.core.events import Header

T = TypeVar("T")


def with_subagents(log: Path) -> list[Path]:
    if not (header := read_header(log)):
        return [log]
    return [log, *descendants(header, headers_of(possible_subagents(log, header)))]


def headers_of(logs: Sequence[Path]) -> dict[Path, Header]:
    """A header outlasts any growth of its log, so even an old entry will do."""
    entries = zip(logs, shelved(logs), strict=True)
    return {
        log: header
        for log, entry in entries
        if (header := entry.header if entry else read_header(log))
    }


def descendants(root: Header, others: Mapping[T, Header]) -> Iterator[T]:
    waiting = {
        key: h
        for key, h in others.items()
        if h.subagent and h.agent == root.agent and h.id != root.id
    }
    parents = {root.id}
    while born := [key for key, header in waiting.items() if header.parent in parents]:
        parents = {waiting.pop(key).id for key in born}
        yield from born
