"""Adding events to a closed log: under the host's lock, all or nothing."""

import os
import shutil
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import zstandard

from fold_engine.errors import Held, Refused
from fold_engine.files import remove_leftovers, replacing
from fold_engine.formats.blocks import is_compressed
from fold_engine.formats.dsh.layout import generation, newest_log
from fold_engine.wording import note
from fold_projections.core.jsontext import Json, dumps

LOCK_NAME = "session.lock"


def newer_generation(log: Path, version: int) -> Path | None:
    for folder in _folders(log):
        newest = newest_log(folder)
        if newest and (generation(newest.name) or 0) > version:
            return newest
    return None


@contextmanager
def host_lock(log: Path) -> Iterator[None]:
    """Never take this just to look: while we hold it, the host cannot resume the session."""
    if sys.platform == "win32":
        raise Refused(note("no-writing-on-windows"))
    with ExitStack() as stack:
        for folder in _folders(log):
            stack.callback(os.close, _lock(folder / LOCK_NAME, log.stat()))
        yield


def append(log: Path, records: Sequence[Json]) -> None:
    """Call under `host_lock`. Not in place, because the host applies part of a torn frame."""
    real = log.resolve()
    lines = b"".join([dumps(record) + b"\n" for record in records])
    remove_leftovers(real)
    with real.open("rb") as old, replacing(real) as new:
        status, compressed = os.fstat(old.fileno()), is_compressed(old)
        _give_to_owner(new.fileno(), status)
        os.fchmod(new.fileno(), stat.S_IMODE(status.st_mode))
        old.seek(0)
        shutil.copyfileobj(old, new)
        new.write(
            zstandard.ZstdCompressor(write_checksum=True).compress(lines) if compressed else lines
        )


def _folders(log: Path) -> list[Path]:
    """A host that reaches the log through a link locks beside the link."""
    return sorted({log.parent.resolve(), log.resolve().parent})


def _lock(path: Path, log: os.stat_result) -> int:
    import fcntl

    while True:
        with ExitStack() as stack:
            is_new = not path.exists()
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
            stack.callback(os.close, descriptor)
            if is_new:
                _give_to_owner(descriptor, log)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Held(note("session-held")) from None
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), path.stat()):
                    stack.pop_all()
                    return descriptor


def _give_to_owner(descriptor: int, log: os.stat_result) -> None:
    own = os.fstat(descriptor)
    if (own.st_uid, own.st_gid) != (log.st_uid, log.st_gid):
        os.fchown(descriptor, log.st_uid, log.st_gid)
