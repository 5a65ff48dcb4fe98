"""One log read into a book: its entry in the catalog, and a row for each call that it bills."""

from collections.abc import Iterator
from pathlib import Path

from attrs import evolve, frozen

from fold_engine.catalog.bills import Bill
from fold_engine.errors import BadLog
from fold_engine.formats import open_log
from fold_engine.formats.contract import START, Log, Position
from fold_engine.formats.logfile import Fingerprint, Stamp, fingerprint
from fold_engine.prices import PriceTable
from fold_engine.runtime import codec
from fold_engine.runtime.replay import placing_faults
from fold_engine.runtime.runner import Runner
from fold_engine.wording import Note
from fold_projections import charges
from fold_projections.caption import CAPTION, Caption
from fold_projections.charges import CHARGE_EVENTS, Charge, Charging
from fold_projections.core.events import Header
from fold_projections.core.nodes import Surface
from fold_projections.core.values import record
from fold_projections.surface import SURFACE

RESUMED_FROM_BYTES = 1 << 17  # A smaller log is read again sooner than its state is saved.


@record
class Entry:
    """A log with `damage` was read as far as salvage could."""

    path: str
    fingerprint: Fingerprint
    priced_by: str
    header: Header
    caption: Caption
    last_seq: int
    tokens: int
    gauge: int
    window: int | None
    bill: Bill
    damage: Note | None = None


@frozen
class Bookmark:
    """How things stood at the last place from which reading can go on."""

    stamp: Stamp
    position: Position
    surface: Surface
    caption: Caption
    charging: Charging
    bill: Bill
    rows_size: int


@frozen
class Book:
    """`rows` holds its charges, as lines of JSON lists."""

    entry: Entry
    rows: bytes
    mark: Bookmark | None = None

    def charges(self) -> Iterator[Charge]:
        return _charges(self.rows)

    def repriced(self, prices: PriceTable) -> "Book":
        if self.entry.priced_by == prices.digest:
            return self
        size = self.mark.rows_size if self.mark else 0
        settled = Bill().plus(_charges(self.rows[:size]), prices)
        bill = settled.plus(_charges(self.rows[size:]), prices)
        entry = evolve(self.entry, priced_by=prices.digest, bill=bill)
        return Book(entry, self.rows, self.mark and evolve(self.mark, bill=settled))


def read_book(path: Path, prices: PriceTable, old: Book | None = None) -> Book:
    """Goes on from `old` if the log has only grown."""
    now, old = fingerprint(path), old and old.repriced(prices)
    if old and old.entry.fingerprint == now:
        return old
    try:
        with open_log(path) as log, placing_faults(path):
            return _read(log, now, prices, old)
    except BadLog as damage:
        try:
            with open_log(path, salvage=True) as log, placing_faults(path):
                book = _read(log, now, prices, None)
        except BadLog:
            raise damage from None
        return Book(evolve(book.entry, damage=damage.note), book.rows)


def _read(log: Log, now: Fingerprint, prices: PriceTable, old: Book | None) -> Book:
    mark = old.mark if old and old.mark and log.file.continues(old.mark.stamp) else None
    states = {SURFACE.name: mark.surface, CAPTION.name: mark.caption} if mark else {}
    fold = Runner(log.header, [CAPTION], states)
    charging, bill = (mark.charging, mark.bill) if mark else (charges.start(log.header), Bill())
    rows = bytearray(old.rows[: mark.rows_size] if old and mark else b"")
    scan = log.scan(
        lambda kind, name: issubclass(kind, CHARGE_EVENTS) or fold.wants(kind, name),
        mark.position if mark else START,
    )
    is_resumable = log.file.size >= RESUMED_FROM_BYTES and log.salvage() is None
    for events in scan.blocks():
        fold.feed(events)
        found: list[Charge] = []
        for event in events:
            if isinstance(event, CHARGE_EVENTS):
                own_from = charging.own_from
                charging, charge = charges.step(charging, event)
                if charge:
                    found.append(charge)
                elif charging.own_from != own_from:  # All before this was a parent's.
                    found, bill, rows, mark = [], Bill(), bytearray(), None
        bill = bill.plus(found, prices)
        rows += _row(found)
        if scan.settled and is_resumable:
            stamp = log.file.stamp(scan.position.offset)
            mark = Bookmark(
                stamp, scan.position, fold.surface, fold.state(CAPTION), charging, bill, len(rows)
            )
    unfinished = [Charge(charging.streaming)] if charging.streaming else []
    surface = fold.surface
    entry = Entry(
        str(log.file.path), now, prices.digest, log.header, fold.state(CAPTION), scan.last_seq,
        surface.total, surface.gauge, surface.route.window, bill.plus(unfinished, prices),
    )  # fmt: skip
    return Book(entry, bytes(rows + _row(unfinished)), mark)


def _row(found: list[Charge]) -> bytes:
    return codec.encode(found, list[Charge]) + b"\n" if found else b""


def _charges(rows: bytes) -> Iterator[Charge]:
    for line in rows.splitlines():
        yield from codec.decode(line, list[Charge])
