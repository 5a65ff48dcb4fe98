"""Saved states of one log's projections, and the rules for trusting them.

A mark is a file position with the states saved at it. Snapshots are marks that stay, spaced out
for time travel; most hold only the surface, which is all that a past context needs. Any other mark
gives way to the next one that holds the same projections.
"""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from fold_engine.logs.reader import START, LogFile, Position, Stamp
from fold_engine.runtime import codec
from fold_engine.runtime.store import STORE_ERRORS, Store, open_store, store_path
from fold_engine.text import digest
from projections.core.contract import AnyProjection
from projections.surface import SURFACE

# Raise this when the manifest changes, or when a log decodes to different events.
CACHE_FORMAT = 1
SNAPSHOT_BYTES = 2 << 20
FULL_SNAPSHOT_EVERY = 8

_MANIFEST = f"manifest/{CACHE_FORMAT}"
_LOG_BYTES_PER_STATE_BYTE = 12  # Large states are saved more rarely, so saving stays a small share.
_MAX_LOOSE_MARKS = 8

_logger = logging.getLogger("fold_engine")


# The file offset at which the next snapshot is due, and how many came before it.
Due = tuple[int, int]


@frozen
class Mark:
    position: Position
    turn: int
    keys: tuple[str, ...]
    snapshot: bool
    due: Due

    def value_key(self, key: str) -> str:
        return f"{self.position.offset}/{key}"


@frozen
class Manifest:
    path: str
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


class Checkpoints:
    """Any doubt means a refold, and a cache that cannot be used means one warning."""

    def __init__(self, log: Path, projections: Sequence[AnyProjection]) -> None:
        self._path = store_path(log)
        self._projections = {p.name: p for p in (SURFACE, *projections)}
        self._keys = {name: _key(p) for name, p in self._projections.items()}
        self._usable = True
        self._saved_at = 0
        self._due = (SNAPSHOT_BYTES, 0)

    def resume(self, log: LogFile, until: int) -> Resume:
        """The latest states of all the projections that include no event after `until`."""
        self._saved_at, self._due = 0, (SNAPSHOT_BYTES, 0)
        with suppress(*STORE_ERRORS):
            if self._path.exists():
                with open_store(self._path) as store:
                    return self._resume(store, log, until)
        return Resume(START, {}, {})

    def before_turn(self, log: LogFile, turn: int) -> Position:
        with suppress(*STORE_ERRORS), open_store(self._path) as store:
            if manifest := _manifest(store, log):
                earlier = [mark.position for mark in manifest.marks if mark.turn < turn]
                return max(earlier, key=lambda position: position.offset, default=START)
        return START

    def snapshot_if_due(self, log: LogFile, at: Resume) -> None:
        offset, count = self._due
        if self._usable and at.position.offset >= offset:
            full = (count + 1) % FULL_SNAPSHOT_EVERY == 0
            values = self._values(at.states if full else {SURFACE.name: at.states[SURFACE.name]})
            spacing = _LOG_BYTES_PER_STATE_BYTE * len(values[self._keys[SURFACE.name]])
            self._due = (at.position.offset + max(SNAPSHOT_BYTES, spacing), count + 1)
            self._write(log, at, values, snapshot=True)

    def save(self, log: LogFile, at: Resume) -> None:
        if self._usable and at.position.offset != self._saved_at:
            self._write(log, at, self._values(at.states), snapshot=False)
            self._saved_at = at.position.offset

    def _values(self, states: Mapping[str, Any]) -> dict[str, bytes]:
        encoded = {name: self._encode(name, state) for name, state in states.items()}
        return {self._keys[name]: data for name, data in encoded.items() if data}

    def _write(self, log: LogFile, at: Resume, values: dict[str, bytes], *, snapshot: bool) -> None:
        mark = Mark(at.position, at.states[SURFACE.name].turn, tuple(values), snapshot, self._due)
        try:
            with open_store(self._path) as store:
                _commit(store, log, mark, values, at.index)
        except STORE_ERRORS as error:
            self._usable = False
            _logger.warning("cannot write the cache (%s); carrying on without it", error)

    def _resume(self, store: Store, log: LogFile, until: int) -> Resume:
        manifest = _manifest(store, log)
        if manifest is None:
            return Resume(START, {}, {})
        for mark in sorted(manifest.marks, key=lambda mark: -mark.position.offset):
            if mark.position.next_seq - 1 > until or not set(self._keys.values()) <= set(mark.keys):
                continue
            # A damaged value reads as None, and a user's class may have changed under its data.
            with suppress(Exception):
                states = {
                    name: codec.decode(store.get(mark.value_key(self._keys[name])) or b"", p.state)
                    for name, p in self._projections.items()
                }
                self._saved_at, self._due = mark.position.offset, mark.due
                return Resume(mark.position, states, manifest.index)
        return Resume(START, {}, manifest.index)

    def _encode(self, name: str, state: Any) -> bytes | None:
        projection = self._projections[name]
        try:
            data = codec.encode(state, projection.state)
            # Our own states are proved by tests. For others, a wrong resume costs more than this.
            ours = getattr(projection.apply, "__module__", "").startswith("projections.")
            if ours or codec.decode(data, projection.state) == state:
                return data
            problem = "it reads back as a different value"
        except Exception as error:
            problem = str(error)
        _logger.warning("the state of projection %s cannot be saved: %s", name, problem)
        return None


def _manifest(store: Store, log: LogFile) -> Manifest | None:
    data = store.get(_MANIFEST)
    manifest = codec.decode(data, Manifest) if data else None
    return manifest if manifest and log.continues(manifest.stamp) else None


def _commit(
    store: Store, log: LogFile, new: Mark, values: dict[str, bytes], index: Mapping[int, int]
) -> None:
    stamp, marks = log.stamp(new.position.offset), []
    # Read again under the lock: another process may have saved since we resumed.
    if old := _manifest(store, log):
        stamp = max(stamp, old.stamp, key=lambda stamp: stamp.offset)
        index = {**old.index, **index}
        for mark in old.marks:
            if mark.position == new.position:
                keys = tuple({*mark.keys, *new.keys})
                new = evolve(new, keys=keys, snapshot=mark.snapshot or new.snapshot)
            elif mark.snapshot or not _supersedes(new, mark):
                marks.append(mark)
    loose = [mark for mark in marks if not mark.snapshot][-_MAX_LOOSE_MARKS:]
    kept = (*(mark for mark in marks if mark.snapshot), *loose, new)
    manifest = Manifest(str(log.path.resolve()), stamp, kept, list(index), list(index.values()))
    written = {new.value_key(key): value for key, value in values.items()}
    store.commit(
        written | {_MANIFEST: codec.encode(manifest, Manifest)},
        keep={mark.value_key(key) for mark in kept for key in mark.keys},
    )


def _supersedes(new: Mark, old: Mark) -> bool:
    return new.position.offset > old.position.offset and set(old.keys) <= set(new.keys)


def _key(projection: AnyProjection) -> str:
    """Changes with the version, the settings, and any edit to the file that holds `apply`."""
    edited = None
    with suppress(AttributeError, OSError):
        edited = Path(projection.apply.__code__.co_filename).stat().st_mtime_ns
    return digest(repr((projection.name, projection.version, projection.settings, edited)))
