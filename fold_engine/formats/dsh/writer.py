"""Changing a closed log: under the host's lock, all or nothing."""

import os
import shutil
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import zstandard

from fold_engine.errors import Held, Refused
from fold_engine.files import remove_leftovers, replacing
from fold_engine.formats.blocks import is_compressed
from fold_engine.formats.dsh.layout import generation, is_project, newest_log
from fold_engine.formats.logfile import open_regular_file
from fold_engine.wording import note
from fold_projections.core.jsontext import Json, dumps

LOCK_NAME = "session.lock"


def newer_generation(log: Path, version: int) -> Path | None:
    for folder in _folders(log):
        newest = newest_log(folder) if folder.is_dir() else None
        if newest and (generation(newest.name) or 0) > version:
            return newest
    return None


@contextmanager
def host_lock(log: Path, *others: Path) -> Iterator[None]:
    """Never take this just to look: while we hold it, the host cannot resume the session.

    `others` are more files of the same session, which need not exist yet.
    """
    if sys.platform == "win32":
        raise Refused(note("no-writing-on-windows"))
    owner = log.stat()
    with ExitStack() as stack:
        for folder in sorted({folder for path in (log, *others) for folder in _folders(path)}):
            if not is_project(folder):
                _make_folder(folder, owner)
                stack.callback(os.close, _lock(folder / LOCK_NAME, owner))
        yield


def append(log: Path, records: Sequence[Json]) -> None:
    """Call under `host_lock`. Not in place, because the host applies part of a torn frame."""
    with _in_place_of(log, log.stat()) as new:
        copy_with(log, records, new)


def copy_with(log: Path, records: Sequence[Json], new: BinaryIO) -> None:
    lines = b"".join([dumps(record) + b"\n" for record in records])
    with open_regular_file(log) as old:
        compressed = is_compressed(old)
        old.seek(0)
        shutil.copyfileobj(old, new)
    if lines:
        compressor = zstandard.ZstdCompressor(write_checksum=True)
        new.write(compressor.compress(lines) if compressed else lines)


def put(source: Path, target: Path, like: os.stat_result) -> None:
    """Call under `host_lock`. `target` is the old file or the whole new one, whatever happens."""
    _make_folder(target.parent, like)
    with _in_place_of(target, like) as new:
        copy_with(source, (), new)


@contextmanager
def _in_place_of(path: Path, like: os.stat_result) -> Iterator[BinaryIO]:
    real = path.resolve()
    remove_leftovers(real)
    with replacing(real) as new:
        _give_to_owner(new.fileno(), like)
        os.fchmod(new.fileno(), stat.S_IMODE(like.st_mode))
        yield new


def _make_folder(folder: Path, like: os.stat_result) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent, like)
        folder.mkdir(0o700)
        _give_to_owner(folder, like)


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


def _give_to_owner(made: int | Path, log: os.stat_result) -> None:
    own = os.stat(made)  # noqa: PTH116
    if (own.st_uid, own.st_gid) != (log.st_uid, log.st_gid):
        os.chown(made, log.st_uid, log.st_gid)
