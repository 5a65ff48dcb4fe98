"""A session's subagents, and theirs, wherever they lie."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from fold_engine.catalog.loading import headers_of
from fold_engine.formats.discovery import possible_subagents, read_header
from fold_projections.core.events import Header

T = TypeVar("T")


def with_subagents(log: Path) -> list[Path]:
    if not (header := read_header(log)):
        return [log]
    return [log, *descendants(header, headers_of(possible_subagents(log, header)))]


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
