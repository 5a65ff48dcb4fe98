"""Folding a log file: from the nearest checkpoint, up to any seq, and on as it grows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from sys import maxsize
from typing import Any, TypeVar

from attrs import evolve, frozen

from fold_engine.errors import BadLog, FoldEngineError
from fold_engine.logs.reader import START, LogFile, Position, Scan, Stamp
from fold_engine.runtime.checkpoints import Checkpoints, Resume
from fold_engine.runtime.codec import to_json
from fold_engine.runtime.fold import BadSurfaceOp, Failure, Fold
from projections.core.contract import AnyProjection, Projection
from projections.core.events import Header
from projections.core.jsontext import Json, dumps
from projections.core.nodes import Surface
from projections.surface import SURFACE

View = TypeVar("View")

# Told the bytes read so far, and the file's size.
Progress = Callable[[int, int], None]

_INDEX_SPACING_BYTES = 1 << 15


@frozen(eq=False)
class Replay:
    """A session's projections after the event `as_of_seq`, which is -1 for an empty log."""

    path: Path
    header: Header
    as_of_seq: int
    torn: bool
    _projections: Sequence[AnyProjection]
    _states: dict[str, Any]
    _failures: list[Failure]
    _index: dict[int, int]

    @property
    def surface(self) -> Surface:
        surface: Surface = self._states[SURFACE.name]
        return surface

    @property
    def failures(self) -> tuple[Failure, ...]:
        """The projections that raised, and so have no view."""
        return (*self._failures, *self._rendered[1])

    @property
    def views(self) -> dict[str, Any]:
        """Every view by name, as plain JSON data."""
        return self._rendered[0]

    def view(self, projection: Projection[Any, View]) -> View:
        """One projection's view, as its own type."""
        if projection.name not in self._states:
            failed = [str(f) for f in self._failures if f.projection == projection.name]
            raise FoldEngineError(failed[0] if failed else f"{projection.name} was not replayed")
        return projection.view(self._states[projection.name], self.surface)

    def records(self, seqs: Iterable[int]) -> dict[int, Json]:
        """The logged records with these seqs."""
        from sortedcontainers import SortedDict

        wanted = set(seqs)
        if outside := [seq for seq in wanted if not 0 <= seq <= self.as_of_seq]:
            raise no_such_seq(self.path, outside[0], self.as_of_seq)
        with LogFile(self.path) as log:
            found = log.records(wanted, SortedDict({0: 0} | self._index))
        if len(found) < len(wanted):
            raise FoldEngineError(f"{self.path}: the log was rewritten meanwhile. Try again.")
        return found

    @cached_property
    def _rendered(self) -> tuple[dict[str, Any], list[Failure]]:
        views, failures = {}, []
        for projection in self._projections:
            if projection.name in self._states:
                try:
                    view = to_json(self.view(projection))
                    dumps(view)  # Fails here, where the projection can be named.
                    views[projection.name] = view
                except Exception as error:
                    failures.append(Failure.of(projection.name, None, error))
        return views, failures


class Replayer:
    """Keeps its place in one log, so that each `advance` folds only the new bytes."""

    def __init__(
        self, path: Path, projections: Sequence[AnyProjection], *, cache: bool = True
    ) -> None:
        self.path, self._projections = path, projections
        self._checkpoints = Checkpoints(path, projections) if cache else None
        # What holds at the last whole frame. A torn tail is folded again once it is complete.
        self._settled = Resume(START, {}, {})
        self._failures: list[Failure] = []
        self._stamp: Stamp | None = None

    def advance(self, until: int = maxsize, progress: Progress | None = None) -> Replay:
        with LogFile(self.path) as log, placing_faults(self.path):
            if not (self._stamp and log.continues(self._stamp)):
                saved = self._checkpoints and self._checkpoints.resume(log, until)
                self._settled, self._failures = saved or Resume(START, {}, {}), []
            failed = {failure.projection for failure in self._failures}
            healthy = [p for p in self._projections if p.name not in failed]
            fold = Fold(log.header, healthy, self._settled.states)
            fold.failures += self._failures
            scan = Scan(log, fold.wants, self._settled.position, until)
            try:
                for events in scan.blocks():
                    fold.feed(events)
                    if scan.settled:
                        self._settle(log, scan.position, fold)
                    if progress:
                        progress(log.file.tell(), log.stat.st_size)
            finally:
                self._stamp = log.stamp(self._settled.position.offset)
        return Replay(
            self.path, log.header, scan.last_seq, scan.torn,
            self._projections, fold.states, fold.failures, dict(self._settled.index),
        )  # fmt: skip

    def save(self) -> None:
        """Checkpoint what has been folded, unless the log has been rewritten since."""
        settled = self._settled
        if self._checkpoints and self._stamp and settled.states:
            with LogFile(self.path) as log:
                if log.continues(self._stamp):
                    self._checkpoints.save(log, settled)

    def _settle(self, log: LogFile, position: Position, fold: Fold) -> None:
        index = self._settled.index
        if position.offset - next(reversed(index.values()), 0) >= _INDEX_SPACING_BYTES:
            index[position.next_seq] = position.offset
        self._settled = Resume(position, fold.states, index)
        self._failures = fold.failures[:]
        if self._checkpoints:
            self._checkpoints.snapshot_if_due(log, self._settled)


def replay_log(
    path: Path,
    projections: Sequence[AnyProjection],
    at: int | None = None,
    *,
    cache: bool = True,
    progress: Progress | None = None,
) -> Replay:
    if at is not None and at < -1:
        raise FoldEngineError(f"{at} is not a seq: they count from 0.")
    replayer = Replayer(path, projections, cache=cache)
    result = replayer.advance(maxsize if at is None else at, progress)
    if at is None or result.as_of_seq < at:
        replayer.save()
    if at is not None and result.as_of_seq < at:
        raise no_such_seq(path, at, result.as_of_seq)
    return result


def narrowed(replay: Replay, names: Sequence[str]) -> Replay:
    """The same replay, with only these views."""
    return evolve(replay, projections=[p for p in replay._projections if p.name in names])


def replay_document(replay: Replay) -> Json:
    """What `replay --json`, `watch --json` and the server all send."""
    header = replay.header
    return {
        "session": {"id": header.id, "format": header.format, "cwd": header.cwd},
        "as_of_seq": replay.as_of_seq,
        "views": replay.views,
        "failures": to_json(replay.failures),
    }


@contextmanager
def placing_faults(path: Path) -> Iterator[None]:
    """Name the file in a fault that the fold found."""
    try:
        yield
    except BadSurfaceOp as error:
        raise BadLog(path, f"seq {error.seq}", str(error)) from None


def no_such_seq(path: Path, seq: int, last: int) -> FoldEngineError:
    return FoldEngineError(f"{path}: there is no seq {seq}. Name one from 0 to {last}.")
