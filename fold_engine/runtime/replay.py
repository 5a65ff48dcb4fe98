"""Folding a log file: from the nearest checkpoint, up to any seq, and on as it grows."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from sys import maxsize
from typing import Any, TypeVar

from attrs import evolve, frozen

from fold_engine.errors import BadLog, FoldEngineError
from fold_engine.formats import open_log
from fold_engine.formats.contract import Log
from fold_engine.formats.findings import Salvage
from fold_engine.runtime.codec import to_json
from fold_engine.runtime.edition import is_built_in
from fold_engine.runtime.lane import Lane, Progress
from fold_engine.runtime.runner import BadSurfaceOp, Failure
from fold_engine.wording import note
from fold_projections.core.bodies import Preamble
from fold_projections.core.contract import AnyProjection, Projection
from fold_projections.core.events import Header, Message
from fold_projections.core.jsontext import Json, dumps
from fold_projections.core.nodes import Surface

View = TypeVar("View")


@frozen
class Source:
    """A log as far as it was replayed, for looking things up by seq."""

    path: Path
    last_seq: int
    index: dict[int, int]
    salvage: Salvage | None = None

    def open(self) -> Log:
        return open_log(self.path, salvage=self.salvage is not None)

    def records(self, seqs: Iterable[int]) -> dict[int, Json]:
        wanted = self._known(seqs)
        with self.open() as log:
            found = log.records(wanted, self.index)
        if len(found) < len(wanted) and not self.salvage:
            raise FoldEngineError(note("log-rewritten", path=self.path))
        return found

    def messages(self, seqs: Iterable[int]) -> dict[int, Message]:
        with self.open() as log:
            return log.messages(self._known(seqs), self.index)

    def preamble(self, surface: Surface) -> Preamble:
        if (seq := surface.route.header_seq) is None:
            return Preamble()
        with self.open() as log:
            return log.preamble(seq, self.index)

    def _known(self, seqs: Iterable[int]) -> set[int]:
        wanted = set(seqs)
        if outside := [seq for seq in wanted if not 0 <= seq <= self.last_seq]:
            raise no_such_seq(self.path, outside[0], self.last_seq)
        return wanted


@frozen(eq=False)
class Replay:
    """A session's projections after the event `as_of_seq`, which is -1 for an empty log."""

    path: Path
    header: Header
    as_of_seq: int
    torn: bool
    surface: Surface
    _projections: Sequence[AnyProjection]
    _states: dict[str, tuple[Any, Surface]]  # Each with the surface of its own lane.
    _source: Source

    @property
    def failures(self) -> tuple[Failure, ...]:
        """The projections that raised, and so have no view."""
        return tuple(self._rendered[1])

    @property
    def views(self) -> dict[str, Any]:
        """Every view by name, as plain JSON data."""
        return self._rendered[0]

    def view(self, projection: Projection[Any, View]) -> View:
        """One projection's view, as its own type."""
        if projection.name not in self._states:
            raise FoldEngineError(f"{projection.name} was not replayed")
        state, surface = self._states[projection.name]
        if isinstance(state, Failure):
            raise FoldEngineError(str(state))
        return projection.view(state, surface)

    def records(self, seqs: Iterable[int]) -> dict[int, Json]:
        """The logged records with these seqs."""
        return self._source.records(seqs)

    @cached_property
    def _rendered(self) -> tuple[dict[str, Any], list[Failure]]:
        views, failures = {}, []
        for projection in self._projections:
            if isinstance(state := self._states[projection.name][0], Failure):
                failures.append(state)
                continue
            try:
                view = to_json(self.view(projection))
                if not is_built_in(projection):
                    dumps(view)  # Fails here, where the projection can be named.
                views[projection.name] = view
            except Exception as error:
                failures.append(Failure.of(projection.name, None, error))
        return views, failures


def source_of(replay: Replay) -> Source:
    return replay._source


class Replayer:
    """Keeps its place in one log, so that each `advance` folds only the new bytes.

    The built-in projections share one lane. Each of a user's has its own, with its own events,
    surface and checkpoints, so that nothing it does can reach another's result.
    """

    def __init__(
        self,
        path: Path,
        projections: Sequence[AnyProjection],
        *,
        cache: bool = True,
        salvage: bool = False,
    ) -> None:
        self.path, self._projections, self._salvage = path, projections, salvage
        cache = cache and not salvage
        self._shared = Lane(path, list(filter(is_built_in, projections)), cache=cache)
        self._own = [
            Lane(path, [p], p.name, cache=cache) for p in projections if not is_built_in(p)
        ]

    def advance(self, until: int = maxsize, progress: Progress | None = None) -> Replay:
        with open_log(self.path, salvage=self._salvage) as log, placing_faults(self.path):
            runner, scan = self._shared.advance(log, until, progress)
            source = Source(self.path, scan.last_seq, self._shared.index, log.salvage())
            runners = [lane.advance(log, scan.last_seq, progress)[0] for lane in self._own]
        states = {n: (s, r.surface) for r in (*runners, runner) for n, s in r.states.items()}
        return Replay(
            self.path, log.header, scan.last_seq, scan.torn, runner.surface,
            self._projections, states, source,
        )  # fmt: skip

    def save(self) -> None:
        """Checkpoint what has been folded, unless the log has been rewritten since."""
        for lane in (self._shared, *self._own):
            lane.save()


def replay_log(
    path: Path,
    projections: Sequence[AnyProjection],
    at: int | None = None,
    *,
    cache: bool = True,
    salvage: bool = False,
    progress: Progress | None = None,
) -> Replay:
    if at is not None and at < -1:
        raise FoldEngineError(note("seq-negative", seq=at))
    replayer = Replayer(path, projections, cache=cache, salvage=salvage)
    result = replayer.advance(maxsize if at is None else at, progress)
    if at is None or result.as_of_seq < at:
        replayer.save()
    if at is not None and result.as_of_seq < at and not salvage:
        raise no_such_seq(path, at, result.as_of_seq)
    return result


def replay_or_salvage(
    path: Path,
    projections: Sequence[AnyProjection],
    at: int | None = None,
    *,
    cache: bool = True,
    progress: Progress | None = None,
) -> Replay:
    """As far as a damaged log can be read, with a warning."""
    try:
        return replay_log(path, projections, at, cache=cache, progress=progress)
    except BadLog as damage:
        try:
            replay = replay_log(path, projections, at, salvage=True)
        except BadLog:
            raise damage from None
        warn_of_salvage(damage)
        return replay


def warn_of_salvage(damage: BadLog) -> None:
    logging.getLogger("fold_engine").warning("%s", note("salvaged", damage=damage.note.statement))


def narrowed(replay: Replay, names: Sequence[str]) -> Replay:
    """The same replay, with only these views."""
    return evolve(replay, projections=[p for p in replay._projections if p.name in names])


def replay_document(replay: Replay) -> Json:
    """What `replay --json`, `watch --json` and the server all send."""
    header = replay.header
    return {
        "session": {
            "id": header.id,
            "format": header.format,
            "cwd": header.cwd,
            "agent": header.agent,
        },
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
        raise BadLog.at(path, "seq", error.seq, error.note) from None


def no_such_seq(path: Path, seq: int, last: int) -> FoldEngineError:
    return FoldEngineError(note("no-such-seq", path=path, seq=seq, last=last))
