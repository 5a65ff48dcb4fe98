"""A list of sessions: one line's worth for each, with children under their parents."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from attrs import frozen

from fold_engine.errors import BadLog
from fold_engine.formats import open_log
from fold_engine.runtime.replay import Replay, replay_log
from fold_projections.caption import CAPTION
from fold_projections.core.events import Header

T = TypeVar("T")


@frozen
class Listed:
    """`tokens` estimates the next request. A log with an `error` shows only its header."""

    id: str
    path: str
    cwd: str | None
    parent: str | None
    subagent: bool
    format: int
    active_at: int
    title: str | None = None
    running: bool = False
    tokens: int | None = None
    window: int | None = None
    error: str | None = None


def list_log(path: Path) -> Listed:
    try:
        return listed(replay_log(path, [CAPTION]))
    except BadLog as error:
        with open_log(path) as log:
            return damaged(path, log.header, str(error))


def listed(replay: Replay) -> Listed:
    header = replay.header
    caption = replay.view(CAPTION)
    surface = replay.surface
    return Listed(
        header.id, str(replay.path), header.cwd, header.parent, header.subagent, header.format,
        caption.active_at, caption.title, caption.running, surface.total, surface.route.window,
    )  # fmt: skip


def damaged(path: Path, header: Header, error: str | None) -> Listed:
    return Listed(
        header.id, str(path), header.cwd, header.parent, header.subagent, header.format,
        header.created_at, error=error,
    )  # fmt: skip


def as_tree(
    items: Sequence[T], family: Callable[[T], tuple[str, str | None]]
) -> Iterator[tuple[int, T]]:
    """Each item with its depth, children after their parent. `family` gives id and parent id."""
    ids = {family(item)[0] for item in items}
    children: dict[str | None, list[int]] = {}
    for index, item in enumerate(items):
        parent = family(item)[1]
        children.setdefault(parent if parent in ids else None, []).append(index)
    seen: set[int] = set()
    # Sessions whose headers name each other as parents have no root, and come last.
    todo = [(0, index) for index in reversed([*children.get(None, ()), *range(len(items))])]
    while todo:
        depth, index = todo.pop()
        if index not in seen:
            seen.add(index)
            yield depth, items[index]
            below = children.get(family(items[index])[0], [])
            todo += [(depth + 1, child) for child in reversed(below)]
