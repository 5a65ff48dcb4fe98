"""Keeping the index level with the logs and the journal, reading only what is new."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from zlib import crc32

from attrs import evolve, frozen

from fold_engine.errors import BadLog, FoldEngineError
from fold_engine.formats import open_log
from fold_engine.formats.archive import container
from fold_engine.formats.contract import START, Position
from fold_engine.formats.logfile import Fingerprint, Stamp, fingerprint
from fold_engine.recall.index import MEMORIES, Document, Index
from fold_engine.runtime import codec
from fold_engine.runtime.replay import placing_faults, warn_of_salvage
from fold_engine.runtime.runner import Runner
from fold_engine.text import encodable
from fold_engine.wording import Note
from fold_projections.core.events import Event, Message, Rollback, ToolResult
from fold_projections.core.nodes import Surface
from fold_projections.memory import Entry
from fold_projections.surface import SURFACE

_logger = logging.getLogger("fold_engine")


@frozen
class Progress:
    """Events after `position` may be indexed too, and are indexed anew once the log has grown."""

    stamp: Stamp
    position: Position
    fingerprint: Fingerprint
    damage: Note | None  # What made us salvage the log.
    surface: str  # Encoded apart, so that an unchanged log is checked without decoding it.


@frozen
class Indexed:
    path: Path
    salvaged: bool


def index_logs(index: Index, logs: Sequence[Path]) -> dict[int, Indexed]:
    """Each log by its source number. A damaged one is searched as far as it could be read."""
    index.forget(
        [number for path, number in index.sources().items() if not container(path).exists()]
    )
    sources = {}
    for path in logs:
        try:
            _index_or_salvage(index, path.resolve())
        except FoldEngineError as error:
            if len(logs) == 1 and path.resolve() not in index.sources():
                raise
            _logger.warning("%s", error)
        sources[index.progress(path.resolve())[0]] = Indexed(path, _is_salvaged(index, path))
    return sources


def index_memories(index: Index, entries: Mapping[str, Entry]) -> None:
    """A memory's `offset` is a checksum of its text."""
    wanted = {(e.id, crc32(encodable(e.text).encode())): e for e in entries.values()}
    filed = {(found.name, found.offset) for found in index.find([MEMORIES], "source = ?", MEMORIES)}
    for name, _ in filed - wanted.keys():
        index.remove("source = ? AND name = ?", MEMORIES, name)
    for (name, checksum), entry in wanted.items():
        if (name, checksum) not in filed:
            index.add(
                Document(MEMORIES, None, checksum, 0, entry.time, "memory", name=name), entry.text
            )


def _is_salvaged(index: Index, path: Path) -> bool:
    stored = index.stored_progress(path.resolve())
    return bool(stored and codec.decode(stored, Progress).damage)


def _index_or_salvage(index: Index, path: Path) -> None:
    stored = index.stored_progress(path)
    done = codec.decode(stored, Progress) if stored else None
    if done and done.damage and done.fingerprint == fingerprint(path):
        return warn_of_salvage(BadLog(done.damage))
    try:
        return _index_log(index, path, None)
    except BadLog as damage:
        _index_log(index, path, damage.note)
        return warn_of_salvage(damage)


def _index_log(index: Index, path: Path, damage: Note | None) -> None:
    with open_log(path, salvage=bool(damage)) as log, placing_faults(path):
        source, stored = index.progress(path)
        done = codec.decode(stored, Progress) if stored else None
        if done and (damage or done.damage or not log.file.continues(done.stamp)):
            index.forget([source])
            (source, _), done = index.progress(path), None
        if done and done.stamp.size == log.file.stat.st_size:
            return
        states = {SURFACE.name: codec.decode(done.surface.encode(), Surface)} if done else {}
        fold = Runner(log.header, (), states)
        if done:
            index.remove("source = ? AND seq >= ?", source, done.position.next_seq)
        scan = log.scan(fold.wants, done.position if done else START)
        position, surface = scan.position, fold.surface
        try:
            for events in scan.blocks():
                fold.feed(events)
                for event in events:
                    _index_event(index, source, position, event)
                if scan.settled:
                    position, surface = scan.position, fold.surface
        finally:
            progress = Progress(
                log.file.stamp(position.offset),
                position,
                fingerprint(path),
                damage,
                codec.encode(surface, Surface).decode(),
            )
            index.set_progress(source, codec.encode(progress, Progress))


def _index_event(index: Index, source: int, start: Position, event: Event) -> None:
    if not isinstance(event, Message | Rollback):
        return
    removed = event.removed
    for node in removed:
        index.hide(source, node.origin)
    if isinstance(event, Rollback):
        return
    is_result = isinstance(event, ToolResult)
    if event.copy or event.category == "system" or (removed and is_result):
        return
    tool, command = (
        event.surface.calls.get(event.call_id, ("", ""))
        if isinstance(event, ToolResult)
        else ("", "")
    )
    document = Document(
        source,
        event.seq,
        start.offset,
        start.next_seq,
        event.time,
        event.category,
        encodable(tool) or None,
        hidden=False,
    )
    if removed:
        seqs = [node.origin for node in removed]
        document = evolve(
            document,
            name=event.compaction and encodable(event.compaction),
            first=min(seqs),
            last=max(seqs),
            hidden=True,
        )
    index.add(document, f"{command}\n{event.body.readable}")
