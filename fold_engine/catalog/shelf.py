"""The books of all logs, in one database. Any doubt means reading the log again."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from fold_engine.catalog.books import Book, Bookmark, Entry, read_book
from fold_engine.formats.archive import is_gone
from fold_engine.formats.discovery import read_header
from fold_engine.formats.logfile import Fingerprint, fingerprint
from fold_engine.places import cache_home
from fold_engine.prices import PriceTable
from fold_engine.runtime import codec
from fold_engine.runtime.edition import edition
from fold_engine.runtime.many import Outcome, Workers
from fold_engine.runtime.store import STORE_ERRORS, erase, open_store
from fold_engine.text import digest
from fold_projections.core.events import Header
from fold_projections.core.values import record

_PARTS = ("entry", "rows", "mark")
_SAVED_AT_ONCE = 1000
_READ_AT_ONCE = 2500

T = TypeVar("T")
Packed = tuple[bytes, bytes, bytes]


@record
class _KnownHeader:
    fingerprint: Fingerprint
    header: Header


def catalog_path() -> Path:
    return cache_home() / "catalog.mdb"


def outcomes(
    logs: Sequence[Path], prices: PriceTable, workers: Workers
) -> Iterator[Outcome[Entry]]:
    """One for each log, those that are unchanged first."""
    stale, known = [], set()
    for log, entry in zip(logs, shelved(logs), strict=True):
        if entry and entry.priced_by == prices.digest and is_current(entry, log):
            yield Outcome(log, entry)
        else:
            stale.append(log)
            known |= {entry.path} if entry else set()
    unsaved: dict[Path, Packed] = {}
    try:
        for read in workers.map(partial(_read_packed, prices, frozenset(known)), stale):
            if read.value:
                unsaved[read.path] = read.value
            yield Outcome(read.path, read.value and codec.decode(read.value[0], Entry), read.error)
            if len(unsaved) >= _SAVED_AT_ONCE:
                _save(unsaved)
                unsaved = {}
    finally:
        _save(unsaved)


def shelved(logs: Sequence[Path]) -> Iterator[Entry | None]:
    """As they were last read."""
    return _decoded("entry", Entry, logs)


def headers_of(logs: Sequence[Path]) -> dict[Path, Header]:
    """Of those that have one. They are shelved apart, since they need no reading of a log."""
    headers, unsaved = {}, {}
    for log, known in zip(logs, _decoded("header", _KnownHeader, logs), strict=True):
        with suppress(OSError):
            now = fingerprint(log)
            if known and known.fingerprint == now:
                headers[log] = known.header
            elif header := read_header(log):
                headers[log], fresh = header, _KnownHeader(now, header)
                unsaved[log] = {"header": codec.encode(fresh, _KnownHeader)}
    _commit(unsaved)
    return headers


def is_current(entry: Entry, log: Path) -> bool:
    with suppress(OSError):
        return entry.fingerprint == fingerprint(log)
    return False


def book_of(log: Path, prices: PriceTable) -> Book:
    """As the log now stands."""
    entry, rows, mark = _values(f"{part}/{_name(log)}" for part in _PARTS) or [None] * 3
    old = None
    if entry and rows is not None and mark is not None:
        old = Book(codec.decode(entry, Entry), rows, codec.decode(mark, Bookmark) if mark else None)
    return read_book(log.absolute(), prices, old)


def shelve(books: Iterable[Book]) -> None:
    _save({Path(book.entry.path): _packed(book) for book in books})


def discard_orphans(seen: Iterable[Path]) -> None:
    """The books of deleted logs, and all that another release wrote. Those `seen` still exist."""
    if not catalog_path().exists():
        return
    with suppress(*STORE_ERRORS):
        with open_store(catalog_path()) as store:
            unseen = {key.removeprefix("path/") for key in store.keys("path/")}
            unseen -= set(map(_name, seen))
            ours = [name for name in unseen if name.startswith(_edition())]
            paths = zip(ours, store.get_many(f"path/{name}" for name in ours), strict=True)
        unseen -= {name for name, path in paths if path and not is_gone(Path(os.fsdecode(path)))}
        if unseen:
            parts = ("path", "header", *_PARTS)
            erase(catalog_path(), {f"{part}/{name}" for name in unseen for part in parts})


def _decoded(part: str, kind: type[T], logs: Sequence[Path]) -> Iterator[T | None]:
    read = codec.decoder(kind)
    for start in range(0, len(logs), _READ_AT_ONCE):
        keys = [f"{part}/{_name(log)}" for log in logs[start : start + _READ_AT_ONCE]]
        yield from (read(data) if data else None for data in _values(keys) or [None] * len(keys))


def _read_packed(prices: PriceTable, known: frozenset[str], log: Path) -> Packed:
    return _packed(book_of(log, prices) if str(log) in known else read_book(log, prices))


def _packed(book: Book) -> Packed:
    mark = codec.encode(book.mark, Bookmark) if book.mark else b""
    return codec.encode(book.entry, Entry), book.rows, mark


def _values(keys: Iterable[str]) -> list[bytes | None]:
    with suppress(*STORE_ERRORS):
        if catalog_path().exists():
            with open_store(catalog_path()) as store:
                return store.get_many(keys)
    return []


def _save(books: Mapping[Path, Packed]) -> None:
    _commit({log: dict(zip(_PARTS, packed, strict=True)) for log, packed in books.items()})


def _commit(parts_by_log: Mapping[Path, dict[str, bytes]]) -> None:
    values = {
        f"{part}/{_name(log)}": data
        for log, parts in parts_by_log.items()
        for part, data in (parts | {"path": os.fsencode(log.absolute())}).items()
    }
    try:
        if values:
            with open_store(catalog_path()) as store:
                store.commit(values)
    except STORE_ERRORS as error:
        logging.getLogger("fold_engine").warning(
            "cannot write the cache (%s); carrying on without it", error
        )


def _name(log: Path) -> str:
    return _edition() + digest(str(log.absolute()), 24)


@cache
def _edition() -> str:
    return edition("catalog", "prices")
