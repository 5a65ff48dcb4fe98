"""The books of all logs, in one database. Any doubt means reading the log again."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from fold_engine.catalog.books import Book, Bookmark, Entry, read_book
from fold_engine.files import cache_home
from fold_engine.formats.archive import is_gone
from fold_engine.formats.logfile import fingerprint
from fold_engine.prices import PriceTable
from fold_engine.runtime import codec
from fold_engine.runtime.edition import edition
from fold_engine.runtime.many import Outcome, Workers
from fold_engine.runtime.store import STORE_ERRORS, erase, open_store
from fold_engine.text import digest

_PARTS = ("entry", "rows", "mark")
_SAVED_AT_ONCE = 1000

Packed = tuple[bytes, bytes, bytes]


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


def shelved(logs: Sequence[Path]) -> list[Entry | None]:
    """As they were last read."""
    read = codec.decoder(Entry)
    return [
        (data and read(data)) or None
        for data in _values(f"entry/{_name(log)}" for log in logs) or [None] * len(logs)
    ]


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
            unseen = {key.partition("/")[2] for key in store.keys()} - set(map(_name, seen))  # noqa: SIM118
            ours = [name for name in unseen if name.startswith(_edition())]
            entries = zip(ours, store.get_many(f"entry/{name}" for name in ours), strict=True)
        read = codec.decoder(Entry)
        unseen -= {name for name, data in entries if data and not is_gone(Path(read(data).path))}
        if unseen:
            erase(catalog_path(), {f"{part}/{name}" for name in unseen for part in _PARTS})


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


def _save(books: dict[Path, Packed]) -> None:
    values = {
        f"{part}/{_name(log)}": data
        for log, packed in books.items()
        for part, data in zip(_PARTS, packed, strict=True)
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


def _edition() -> str:
    return edition("catalog", "prices")
