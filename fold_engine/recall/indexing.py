"""Keeping the index level with the logs and the journal, reading only what is new."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from zlib import crc32

from attrs import evolve, frozen

from fold_engine.errors import FoldEngineError
from fold_engine.logs.messages import message_of, readable_record
from fold_engine.logs.reader import START, LogFile, Position, Scan, Stamp
from fold_engine.recall.index import MEMORIES, Document, Index
from fold_engine.runtime import codec
from fold_engine.runtime.fold import Fold
from fold_engine.runtime.replay import placing_faults
from fold_engine.text import encodable
from projections.core.events import Event, Message, ToolResult
from projections.core.nodes import Surface
from projections.memory import Entry
from projections.surface import SURFACE

_logger = logging.getLogger("fold_engine")


@frozen
class Progress:
    """Events up to `last_seq` are indexed. It passes `position` if the log had a torn tail."""

    stamp: Stamp
    position: Position
    last_seq: int
    surface: str  # Encoded apart, so that an unchanged log is checked without decoding it.


def index_logs(index: Index, logs: Sequence[Path]) -> dict[int, Path]:
    """Each log by its source number. A damaged one is searched as far as it could be read."""
    index.forget([number for path, number in index.sources().items() if not path.exists()])
    sources = {}
    for path in logs:
        try:
            _index_log(index, path.resolve())
        except FoldEngineError as error:
            if len(logs) == 1 and path.resolve() not in index.sources():
                raise
            _logger.warning("%s", error)
        sources[index.progress(path.resolve())[0]] = path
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
                Document(MEMORIES, None, checksum, entry.time, "memory", name=name), entry.text
            )


def _index_log(index: Index, path: Path) -> None:
    with LogFile(path) as log, placing_faults(path):
        source, stored = index.progress(path)
        done = codec.decode(stored, Progress) if stored else None
        if done and not log.continues(done.stamp):
            index.forget([source])
            (source, _), done = index.progress(path), None
        if done and done.stamp.size == log.stat.st_size:
            return
        states = {SURFACE.name: codec.decode(done.surface.encode(), Surface)} if done else {}
        fold = Fold(log.header, (), states)
        last_seq = done.last_seq if done else -1
        scan = Scan(log, fold.wants, done.position if done else START)
        position, surface = scan.position, fold.surface
        try:
            for events in scan.blocks():
                fold.feed(events)
                for event in events:
                    if event.seq > last_seq:
                        _index_event(index, source, position.offset, event)
                last_seq = max(last_seq, scan.last_seq)
                if scan.settled:
                    position, surface = scan.position, fold.surface
        finally:
            progress = Progress(
                log.stamp(position.offset),
                position,
                last_seq,
                codec.encode(surface, Surface).decode(),
            )
            index.set_progress(source, codec.encode(progress, Progress))


def _index_event(index: Index, source: int, offset: int, event: Event) -> None:
    if not isinstance(event, Message):
        return
    removed = event.removed
    for node in removed:
        index.hide(source, node.origin)
    is_result = isinstance(event, ToolResult)
    if event.copy or event.category == "system" or (removed and is_result):
        return
    tool, command = (
        event.surface.calls.get(event.call_id, ("", ""))
        if isinstance(event, ToolResult)
        else ("", "")
    )
    document = Document(
        source, event.seq, offset, event.time, event.category, encodable(tool) or None, hidden=False
    )
    if removed:
        name = (message_of(event.raw).get("source") or {}).get("compactionId")
        seqs = [node.origin for node in removed]
        document = evolve(
            document,
            name=name and encodable(str(name)),
            first=min(seqs),
            last=max(seqs),
            hidden=True,
        )
    index.add(document, f"{command}\n{readable_record(event.raw)}")
