"""Projections that are folded together, and the place in a log that they have reached."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from fold_engine.formats.contract import START, Log, Position, Scan
from fold_engine.formats.logfile import LogFile, Stamp
from fold_engine.runtime.checkpoints import Checkpoints, Resume
from fold_engine.runtime.runner import Failure, Runner
from fold_projections.core.contract import AnyProjection
from fold_projections.core.events import Event

# Told the bytes read so far, and the file's size.
Progress = Callable[[int, int], None]

_INDEX_SPACING_BYTES = 1 << 15


class Lane:
    """`owner` names the user's projection that has this lane to itself."""

    def __init__(
        self,
        path: Path,
        projections: Sequence[AnyProjection],
        owner: str | None = None,
        *,
        cache: bool,
    ) -> None:
        self._path, self._projections, self._is_shared = path, projections, owner is None
        self._checkpoints = Checkpoints(path, projections, owner) if cache else None
        # What holds at the last whole frame. A torn tail is folded again once it is complete.
        self._settled = Resume(START, {}, {})
        self._stamp: Stamp | None = None

    @property
    def index(self) -> dict[int, int]:
        return dict(self._settled.index)

    def advance(self, log: Log, until: int, progress: Progress | None) -> tuple[Runner, Scan]:
        file = log.file
        if not (self._stamp and file.continues(self._stamp)):
            saved = self._checkpoints and self._checkpoints.resume(file, until)
            self._settled = saved or Resume(START, {}, {})
        runner = Runner(log.header, self._projections, self._settled.states)
        scan = log.scan(runner.wants, self._settled.position, until)
        self._stamp = None
        try:
            for events in scan.blocks():
                self._feed(runner, events)
                if runner.failures and not self._is_shared:
                    break  # Its fault may pass, so it is tried again from the last good place.
                if scan.settled:
                    self._settle(file, scan.position, runner)
                if progress:
                    progress(file.stream.tell(), file.size)
        finally:
            if self._checkpoints:
                self._checkpoints.flush(file, self._settled.index)
            if self._settled.states:
                self._stamp = file.stamp(self._settled.position.offset)
        return runner, scan

    def save(self) -> None:
        if self._checkpoints and self._stamp:
            with closing(LogFile(self._path)) as file:
                if file.continues(self._stamp):
                    self._checkpoints.save(file, self._settled)

    def _feed(self, runner: Runner, events: list[Event]) -> None:
        try:
            runner.feed(events)
        except Exception as error:
            if self._is_shared:
                raise
            # The shared lane has folded these events, so the projection has broken its surface.
            runner.failures.append(Failure.of(self._projections[0].name, None, error))

    def _settle(self, file: LogFile, position: Position, runner: Runner) -> None:
        index = self._settled.index
        if position.offset - next(reversed(index.values()), 0) >= _INDEX_SPACING_BYTES:
            index[position.next_seq] = position.offset
        self._settled = Resume(position, runner.states, index)
        if self._checkpoints:
            self._checkpoints.snapshot_if_due(file, self._settled)
