"""One log as rows of flat tables, whole and uncapped."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from sys import maxsize

from attrs import evolve

from fold_engine.formats import open_log
from fold_engine.formats.calls import command_of
from fold_engine.runtime.registry import select
from fold_engine.runtime.replay import placing_faults, replay_log
from fold_engine.runtime.runner import Runner
from fold_engine.settings import load_settings
from fold_projections.caption import CAPTION
from fold_projections.core.events import (
    Answer,
    Copy,
    Event,
    Header,
    ToolCall,
    ToolResult,
    TurnEnd,
    Usage,
)
from fold_projections.ledger import LEDGER, Caps
from fold_projections.timeline import request_of, request_view
from fold_projections.usage import USAGE, Tally

Row = tuple[object, ...]

_USAGE = "input cache_read cache_write output"

# Columns hold whole numbers, but for those marked `$` (text) or `?` (true or false).
TABLES = {
    "sessions": f"$session $path $cwd $title $parent ?subagent format created_at events turns "
    f"calls unknown_calls {_USAGE} estimated_tokens window $agent cache_write_1h gauge",
    "requests": "$session seq time turn step ?inherited $model estimated_total estimated_system "
    "estimated_schemas estimated_human estimated_injected estimated_summary estimated_assistant "
    f"estimated_tool {_USAGE} estimated_unlogged cache_write_1h $provider",
    "tool_calls": "$session seq time turn step ?inherited $tool $command result_seq duration_ms "
    "?error result_chars estimated_tokens",
    "compactions": "$session seq time ?inherited $id $outcome $error $model shadowed_nodes "
    "shadowed_tokens summary_tokens",
    "views": "$session $projection as_of_seq $error $view",
}

_WHOLE_LEDGER = evolve(LEDGER, settings=Caps(blocks=maxsize))


def columns(table: str) -> dict[str, type]:
    kinds = {"$": str, "?": bool}
    return {name.lstrip("$?"): kinds.get(name[0], int) for name in TABLES[table].split()}


def table_names(projections: Sequence[str]) -> list[str]:
    return [name for name in TABLES if name != "views" or projections]


def rows_of(
    path: Path, projections: Sequence[str] = (), repeated: frozenset[int] = frozenset()
) -> Iterator[tuple[str, Row]]:
    """Each row with its table's name. `projections` are given by name, so that they can travel."""
    if projections:
        yield from (("views", row) for row in _views(path, projections))
    with open_log(path) as log, placing_faults(path):
        fold = Runner(log.header, [CAPTION, USAGE, _WHOLE_LEDGER])
        steps = _Steps(log.header.id, log.inherited_events())
        scan = log.scan(lambda kind, name: kind is ToolCall or fold.wants(kind, name))
        for events in scan.blocks():
            events = _as_copies(events, repeated) if repeated else events
            fold.feed(events)
            for event in events:
                yield from steps.rows(event)
        yield from steps.unanswered()
    for b in LEDGER.view(fold.state(LEDGER), fold.surface).blocks:
        place = (log.header.id, b.seq, b.time, b.seq < steps.inherited)
        sizes = (len(b.shadowed_seqs), b.shadowed_tokens, b.summary_tokens)
        yield "compactions", (*place, b.id, b.outcome, b.error, b.model, *sizes)
    yield "sessions", _session_row(path, log.header, fold, scan.last_seq + 1)


def _as_copies(events: list[Event], repeated: frozenset[int]) -> list[Event]:
    """An answer that another file bills is in this context too, but is no request here."""
    return [
        evolve(e, copy=Copy(e.seq, e.turn, e.category, None))
        if isinstance(e, Answer) and e.seq in repeated
        else e
        for e in events
        if isinstance(e, Answer) or e.seq not in repeated
    ]


def _views(path: Path, projections: Sequence[str]) -> Iterator[Row]:
    replay = replay_log(path, select(load_settings(), projections), cache=False)
    session, seq = replay.header.id, replay.as_of_seq
    yield from ((session, name, seq, None, view) for name, view in replay.views.items())
    for failure in replay.failures:
        logging.getLogger("fold_engine").warning("%s: %s", path, failure)
        yield session, failure.projection, seq, str(failure), None


class _Steps:
    """Requests, and each tool call once its result is in."""

    def __init__(self, session: str, inherited: int) -> None:
        self.session, self.inherited = session, inherited
        self._pending: dict[str, tuple[int, Row]] = {}
        self._replayed = False  # Whether the latest answer is a rewind's copy.

    def rows(self, event: Event) -> Iterator[tuple[str, Row]]:
        match event:
            case Answer():
                self._replayed = event.copy is not None
                if not self._replayed:
                    request = request_view(request_of(event))
                    parts = dict(request.composition)
                    unlogged, usage = parts.pop("unlogged", None), event.usage
                    more = (unlogged, usage and usage.cache_write_1h, event.surface.route.provider)
                    sizes = (request.total, *parts.values(), *_counts(usage), *more)
                    yield "requests", (*self._place(event), request.model, *sizes)
            case ToolCall() if not self._replayed:
                call = (*self._place(event), event.name, command_of(event.arguments))
                self._pending[event.call_id] = (event.time, call)
            case ToolResult(replaces=None) if event.call_id in self._pending:
                started, call = self._pending.pop(event.call_id)
                outcome = (max(0, event.time - started), event.error, event.chars, event.tokens)
                yield "tool_calls", (*call, event.seq, *outcome)
            case TurnEnd():
                yield from self.unanswered()

    def unanswered(self) -> Iterator[tuple[str, Row]]:
        pending, self._pending = self._pending, {}
        return (("tool_calls", (*call, *[None] * 5)) for _, call in pending.values())

    def _place(self, e: Answer | ToolCall) -> Row:
        return self.session, e.seq, e.time, e.turn, e.step, e.seq < self.inherited


def _session_row(path: Path, header: Header, fold: Runner, events: int) -> Row:
    surface = fold.surface
    own = USAGE.view(fold.state(USAGE), surface).own
    return (
        header.id, str(path), header.cwd, fold.state(CAPTION).title, header.parent,
        header.subagent, header.format, header.created_at, events, surface.turn,
        own.calls, own.unknown_calls, *_counts(own), surface.total, surface.route.window,
        header.agent, own.cache_write_1h, surface.gauge,
    )  # fmt: skip


def _counts(usage: Usage | Tally | None) -> Row:
    return tuple(getattr(usage, name, None) for name in _USAGE.split())
