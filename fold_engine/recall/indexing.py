"""Keeping the index level with the logs, reading only what is new."""

import logging
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from attrs import evolve, frozen

from fold_engine.errors import BadLog, FoldEngineError
from fold_engine.formats import open_log
from fold_engine.formats.archive import container, is_gone
from fold_engine.formats.contract import START, Position
from fold_engine.formats.logfile import Fingerprint, Stamp, fingerprint
from fold_engine.recall.index import Document, Index
from fold_engine.runtime import codec
from fold_engine.runtime.replay import placing_faults, warn_of_salvage
from fold_engine.runtime.runner import Runner
from fold_engine.text import encodable
from fold_engine.wording import Note
from fold_projections.core.events import Event, Message, Rollback, ToolResult
from fold_projections.core.nodes import Surface
from fold_projections.surface import SURFACE

# Is told the bytes that are indexed, and all that are to be. If it raises, those stay indexed.
Watcher = Callable[[int, int], None]

_COMMIT_SECONDS = 0.7
# A text takes twenty times its size while it is indexed. A piece ends between words if it can.
_PIECE = re.compile(r"(?s)(?:\A|.).{0,200000}\S{0,1000}")


@frozen
class Progress:
    """Events after `position` may be indexed too, and are indexed anew once the log has grown."""

    stamp: Stamp
    position: Position
    surface: Surface
    salvaged: bool


@frozen
class Indexed:
    """A log with `damage` was salvaged, unless it also has a `failure`."""

    path: str
    fingerprint: Fingerprint | None
    damage: Note | None = None
    failure: Note | None = None


class _Pace:
    """Commits now and then, so that an interruption loses little."""

    def __init__(self, index: Index, watch: Watcher | None, done: int, total: int) -> None:
        self.done, self._index, self._watch, self._total = done, index, watch, total
        self._last = time.monotonic()

    @property
    def is_due(self) -> bool:
        return self._index.lasts and time.monotonic() - self._last >= _COMMIT_SECONDS

    def commit(self, more: int = 0) -> None:
        self._index.commit()
        self._last = time.monotonic()
        if self._watch:
            self._watch(min(self.done + more, self._total), self._total)


def index_logs(
    index: Index, logs: Sequence[Path], watch: Watcher | None = None
) -> dict[int, Indexed]:
    """Each log by its source number. A damaged one is searched as far as it could be read."""
    known, paths = index.sources(), {str(log.resolve()): log for log in logs}
    unseen = known.keys() - paths.keys()
    index.forget([known[path][0] for path in unseen if is_gone(Path(path))])
    sources, stale, read = {}, [], codec.decoder(Indexed)
    for path, log in paths.items():
        number, outcome = known.get(path, (0, None))
        if outcome and (last := read(outcome)).fingerprint == _fingerprint(log):
            sources[number] = evolve(last, path=str(log))
        else:
            stale.append(path)
    if stale:
        sizes = {path: _size(log) for path, log in paths.items()}
        total = sum(sizes.values())
        pace = _Pace(index, watch, total - sum(map(sizes.__getitem__, stale)), total)
        for path in stale:
            found = _index_or_salvage(index, Path(path), pace)
            number = index.progress(Path(path))[0]
            index.set_outcome(number, codec.encode(found, Indexed))
            sources[number] = evolve(found, path=str(paths[path]))
            pace.done += sizes[path]
            if pace.is_due:
                pace.commit()
    for found in sources.values():
        if found.failure and len(logs) == 1:
            raise FoldEngineError(found.failure)
        if found.failure:
            logging.getLogger("fold_engine").warning("%s", found.failure)
        elif found.damage:
            warn_of_salvage(BadLog(found.damage))
    return sources


def _fingerprint(log: Path) -> Fingerprint | None:
    with suppress(OSError):
        return fingerprint(log)
    return None


def _size(log: Path) -> int:
    with suppress(OSError):
        return container(log).stat().st_size
    return 0


def _index_or_salvage(index: Index, path: Path, pace: _Pace) -> Indexed:
    found = Indexed(str(path), _fingerprint(path))
    try:
        try:
            _index_log(index, path, pace, salvage=False)
        except BadLog as damage:
            found = evolve(found, damage=damage.note)
            _index_log(index, path, pace, salvage=True)
    except FoldEngineError as error:
        return evolve(found, failure=error.note)
    return found


def _index_log(index: Index, path: Path, pace: _Pace, *, salvage: bool) -> None:
    with open_log(path, salvage=salvage) as log, placing_faults(path):
        source, stored = index.progress(path)
        done = codec.decode(stored, Progress) if stored else None
        if done and (salvage or done.salvaged or not log.file.continues(done.stamp)):
            index.forget([source])
            (source, _), done = index.progress(path), None
        if done:
            index.remove("source = ? AND seq >= ?", source, done.position.next_seq)
        fold = Runner(log.header, (), {SURFACE.name: done.surface} if done else {})
        scan = log.scan(fold.wants, done.position if done else START)
        position, surface = scan.position, fold.surface

        def mark() -> None:
            progress = Progress(log.file.stamp(position.offset), position, surface, salvage)
            index.set_progress(source, codec.encode(progress, Progress))

        try:
            for events in scan.blocks():
                fold.feed(events)
                for event in events:
                    _index_event(index, source, position, event)
                if scan.settled:
                    position, surface = scan.position, fold.surface
                    if pace.is_due and not salvage:  # A salvage cannot be taken up again.
                        mark()
                        pace.commit(position.offset)
        finally:
            mark()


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
    for number, piece in enumerate(_PIECE.finditer(event.body.readable)):
        index.add(document, piece[0] if number else f"{command}\n{piece[0]}")
