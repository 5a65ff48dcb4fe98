"""Checksummed values in LMDB, one small database for each log.

LMDB answers a damaged file with SIGBUS or SIGABRT, which nothing can catch. So a database is only
ever open under our own lock, where it can be verified first, and is small enough to verify each
time. That also leaves no handle to outlive a fork, and no reader to go stale.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from zlib import crc32

import lmdb
import zstandard
from lmdb.verify import verify

from fold_engine.files import cache_home, locked
from fold_engine.text import digest

STORE_ERRORS = (OSError, lmdb.Error)

_HEADROOM_BYTES = 1 << 20


class Store:
    """An open database."""

    def __init__(self, environment: lmdb.Environment, path: Path) -> None:
        self._environment, self._path = environment, path

    def get(self, key: str) -> bytes | None:
        """None for a value that is missing or damaged."""
        with self._environment.begin() as transaction:
            stored = transaction.get(key.encode())
        if stored is None or stored[:4] != _checksum(key, stored[4:]):
            return None
        return zstandard.decompress(stored[4:])

    def commit(self, values: Mapping[str, bytes], keep: set[str]) -> None:
        """Write `values` and delete every other key not in `keep`, all or nothing."""
        packed = {key: zstandard.compress(value, 1) for key, value in values.items()}
        needed = self._path.stat().st_size + sum(map(len, packed.values()))
        self._environment.set_mapsize(2 * needed + _HEADROOM_BYTES)
        staying = {key.encode() for key in (*keep, *values)}
        with self._environment.begin(write=True) as transaction:
            for stale in set(transaction.cursor().iternext(values=False)) - staying:
                transaction.delete(stale)
            for key, value in packed.items():
                transaction.put(key.encode(), _checksum(key, value) + value)


def store_path(log: Path) -> Path:
    return cache_home() / "checkpoints" / f"{digest(str(log.resolve()), 32)}.mdb"


@contextmanager
def open_store(path: Path) -> Iterator[Store]:
    """Open a database, starting it afresh if it is damaged."""
    with locked(path):
        if not _is_sound(path):
            path.unlink(missing_ok=True)
        try:
            with lmdb.open(os.fsencode(path), subdir=False, lock=False, mode=0o600) as environment:
                yield Store(environment, path)
        except lmdb.Error:
            path.unlink(missing_ok=True)
            raise


def _is_sound(path: Path) -> bool:
    try:
        return not verify(str(path), subdir=False)
    except Exception:  # The verifier parses arbitrary bytes, and fails in arbitrary ways.
        return False


def _checksum(key: str, value: bytes) -> bytes:
    return crc32(value, crc32(key.encode())).to_bytes(4)
