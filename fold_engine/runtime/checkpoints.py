"""Saved states of one log's projections, and the rules for trusting them.

A mark is a file position with the states saved at it. Snapshots are marks that stay, spaced out
for time travel; most hold only the surface, which is all that a past context needs. Any other mark
gives way to the next one that holds the same projections. A user's projection `owns` its marks,
the surface in them included, so nobody else resumes from what it may have changed.
"""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from fold_engine.formats.contract import START, Position
from fold_engine.formats.logfile import LogFile, Stamp
from fold_engine.runtime import codec
from fold_engine.runtime.edition import edition, projection_key
from fold_engine.runtime.own_stores import open_own_store, store_path
from fold_engine.runtime.runner import Failure
from fold_engine.runtime.store import STORE_ERRORS, Store
from fold_engine.text import digest
from fold_projections.core.contract import AnyProjection
from fold_projections.surface import SURFACE

SNAPSHOT_BYTES = 2 << 20
FULL_SNAPSHOT_EVERY = 8

_READER = "reader"
_LOG_BYTES_PER_STATE_BYTE = 12  # Large states are saved more rarely, so saving stays a small share.
_MAX_LOOSE_MARKS = 16

_logger = logging.getLogger("fold_engine")


# The file offset at which the next snapshot is due, and how many came before it.
Due = tuple[int, int]


@frozen
class Mark:
    owner: str
    position: Position  # Less the reader's state, which can be large and is saved as a value.
    failures: tuple[Failure, ...]
    turn: int
    keys: tuple[str, ...]
    snapshot: bool
    due: Due

    def value_key(self, key: str) -> str:
        return f"{self.position.offset}/{self.owner}/{key}"


@frozen
class Manifest:
    stamp: Stamp
    marks: tuple[Mark, ...]
    index_seqs: list[int]
    index_offsets: list[int]

    @property
    def index(self) -> dict[int, int]:
        return dict(zip(self.index_seqs, self.index_offsets, strict=True))


@frozen
class Resume:
    position: Position
    states: dict[str, Any]
    index: dict[int, int]  # The first seq of each block, to the block's offset.


_Unsaved = tuple[Mark, dict[str, bytes]]


class Checkpoints:
    """Any doubt means a refold, and a cache that cannot be used means one warning."""

    def __init__(
        self, log: Path, projections: Sequence[AnyProjection], owner: str | None = None
    ) -> None:
        self._log, self._owner = log, digest(owner) if owner is not None else ""
        self._projections = {p.name: p for p in (SURFACE, *projections)}
        self._keys = {name: projection_key(p) for name, p in self._projections.items()}
        self._waiting: list[_Unsaved] = []
        self._usable = True
        self._saved_at = 0
        self._due = (SNAPSHOT_BYTES, 0)

    def resume(self, log: LogFile, until: int) -> Resume:
        """The latest states of all the projections that include no event after `until`."""
        self._saved_at, self._due = 0, (SNAPSHOT_BYTES, 0)
        with suppress(*STORE_ERRORS):
            if store_path(self._log).exists():
                with open_own_store(self._log) as store:
                    return self._resume(store, log, until)
        return Resume(START, {}, {})

    def before_turn(self, log: LogFile, turn: int) -> Position:
        with suppress(*STORE_ERRORS), open_own_store(self._log) as store:
            if manifest := _manifest(store, log):
                for mark in self._newest_first(manifest):
                    if mark.turn < turn and (position := _position(store, mark)):
                        return position
        return START

    def snapshot_if_due(self, log: LogFile, at: Resume) -> None:
        offset, count = self._due
        if self._usable and at.position.offset >= offset:
            full = bool(self._owner) or (count + 1) % FULL_SNAPSHOT_EVERY == 0
            values = self._values(at.states if full else {SURFACE.name: at.states[SURFACE.name]})
            spacing = _LOG_BYTES_PER_STATE_BYTE * len(values.get(self._keys[SURFACE.name], b""))
            self._due = (at.position.offset + max(SNAPSHOT_BYTES, spacing), count + 1)
            self._mark(at, values, snapshot=True)
            if full:
                self.flush(log, at.index)

    def save(self, log: LogFile, at: Resume) -> None:
        if self._usable and at.position.offset != self._saved_at:
            self._mark(at, self._values(at.states), snapshot=False)
            self._saved_at = at.position.offset
        self.flush(log, at.index)

    def flush(self, log: LogFile, index: Mapping[int, int]) -> None:
        """Snapshots wait for this, since opening the store costs as much as making one."""
        waiting, self._waiting = self._waiting, []
        try:
            if waiting:
                with open_own_store(self._log) as store:
                    _commit(store, log, waiting, index)
        except STORE_ERRORS as error:
            self._usable = False
            _logger.warning("cannot write the cache (%s); carrying on without it", error)

    def _values(self, states: Mapping[str, Any]) -> dict[str, bytes]:
        living = {name: state for name, state in states.items() if not isinstance(state, Failure)}
        encoded = {name: self._encode(name, state) for name, state in living.items()}
        return {self._keys[name]: data for name, data in encoded.items() if data}

    def _mark(self, at: Resume, values: dict[str, bytes], *, snapshot: bool) -> None:
        failed = {self._keys[n]: b"" for n, s in at.states.items() if isinstance(s, Failure)}
        values = values | failed | {_READER: at.position.state.encode()}
        mark = Mark(
            self._owner,
            evolve(at.position, state=""),
            tuple(state for state in at.states.values() if isinstance(state, Failure)),
            at.states[SURFACE.name].turn,
            tuple(values),
            snapshot,
            self._due,
        )
        self._waiting.append((mark, values))

    def _resume(self, store: Store, log: LogFile, until: int) -> Resume:
        manifest = _manifest(store, log)
        if manifest is None:
            return Resume(START, {}, {})
        for mark in self._newest_first(manifest):
            if mark.position.next_seq - 1 > until or not set(self._keys.values()) <= set(mark.keys):
                continue
            # A damaged value reads as None, and a user's class may have changed under its data.
            with suppress(Exception):
                failures = {failure.projection: failure for failure in mark.failures}
                states = {
                    name: failures.get(name)
                    or codec.decode(store.get(mark.value_key(self._keys[name])) or b"", p.state)
                    for name, p in self._projections.items()
                }
                if position := _position(store, mark):
                    self._saved_at, self._due = position.offset, mark.due
                    return Resume(position, states, manifest.index)
        return Resume(START, {}, manifest.index)

    def _newest_first(self, manifest: Manifest) -> list[Mark]:
        own = (mark for mark in manifest.marks if mark.owner == self._owner)
        return sorted(own, key=lambda mark: -mark.position.offset)

    def _encode(self, name: str, state: Any) -> bytes | None:
        projection = self._projections[name]
        try:
            data = codec.encode(state, projection.state)
            # Our own states are proved by tests. For others, a wrong resume costs more than this.
            if not self._owner or codec.decode(data, projection.state) == state:
                return data
            problem = "it reads back as a different value"
        except Exception as error:
            problem = str(error)
        _logger.warning("the state of projection %s cannot be saved: %s", name, problem)
        return None


def _manifest_key() -> str:
    return f"manifest/{edition()}"


def _position(store: Store, mark: Mark) -> Position | None:
    state = store.get(mark.value_key(_READER))
    return None if state is None else evolve(mark.position, state=state.decode())


def _manifest(store: Store, log: LogFile) -> Manifest | None:
    data = store.get(_manifest_key())
    manifest = codec.decode(data, Manifest) if data else None
    return manifest if manifest and log.continues(manifest.stamp) else None


def _commit(
    store: Store, log: LogFile, unsaved: Sequence[_Unsaved], index: Mapping[int, int]
) -> None:
    stamp, marks = log.stamp(unsaved[-1][0].position.offset), tuple[Mark, ...]()
    # Read again under the lock: another process may have saved since we resumed.
    if old := _manifest(store, log):
        stamp = max(stamp, old.stamp, key=lambda stamp: stamp.offset)
        index, marks = {**old.index, **index}, old.marks
    marks = reduce(_with_mark, (mark for mark, _ in unsaved), marks)
    manifest = Manifest(stamp, marks, list(index), list(index.values()))
    written = {m.value_key(key): value for m, values in unsaved for key, value in values.items()}
    staying = {mark.value_key(key) for mark in marks for key in mark.keys}
    store.commit(
        written | {_manifest_key(): codec.encode(manifest, Manifest)}, store.keys() - staying
    )


def _with_mark(old: tuple[Mark, ...], new: Mark) -> tuple[Mark, ...]:
    marks = []
    for mark in old:
        if mark.owner != new.owner:
            marks.append(mark)
        elif mark.owner and set(mark.keys) != set(new.keys):
            continue  # Its projection has been edited since.
        elif mark.position == new.position:
            keys, failures = tuple({*mark.keys, *new.keys}), {*mark.failures, *new.failures}
            snapshot = mark.snapshot or new.snapshot
            new = evolve(new, keys=keys, failures=tuple(failures), snapshot=snapshot)
        elif mark.snapshot or not _supersedes(new, mark):
            marks.append(mark)
    loose = [mark for mark in marks if not mark.snapshot][-_MAX_LOOSE_MARKS:]
    return *(mark for mark in marks if mark.snapshot), *loose, new


def _supersedes(new: Mark, old: Mark) -> bool:
    return new.position.offset > old.position.offset and set(old.keys) <= set(new.keys)
