"""A log that reads on past damage."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from sys import maxsize
from typing import Any

from attrs import evolve

from fold_engine.errors import BadLog
from fold_engine.formats.contract import START, Index, Position, Scan, Wants
from fold_engine.formats.dsh.decode import MALFORMED, decode, explain
from fold_engine.formats.dsh.frames import Damage, Line, every_line
from fold_engine.formats.dsh.header import NEWEST_FORMAT, parse_header
from fold_engine.formats.dsh.layout import generation
from fold_engine.formats.dsh.packing import PACKED_TYPES, unpack
from fold_engine.formats.dsh.reader import DshLog
from fold_engine.formats.findings import Salvage, SetAside, impossible
from fold_engine.formats.logfile import LogFile, open_regular_file
from fold_engine.wording import note
from fold_projections.core.events import Event, Header
from fold_projections.core.jsontext import Json, loads_or_none
from fold_projections.core.nodes import ImpossibleReplace
from fold_projections.surface import SURFACE

_MAX_NOTES = 200


class _Notes:
    def __init__(self, losses: Iterable[SetAside] = ()) -> None:
        self.items = list(losses)
        self.lost = bool(self.items)

    def add(self, item: SetAside, *, lost: bool = True) -> None:
        self.lost |= lost
        last = self.items[-1] if self.items else None
        if last and last.reason == item.reason and last.last_seq == (item.first_seq or 0) - 1:
            self.items[-1] = evolve(last, last_seq=item.last_seq)
        elif len(self.items) < _MAX_NOTES:
            self.items.append(item)


class SalvagedLog(DshLog):
    def __init__(self, file: LogFile) -> None:
        self._notes = _Notes()
        super().__init__(file, _header(file.path, self._notes))
        self._header_notes = self._notes.items
        self._real = _real_branch(
            array("q", (r[_seq_key(r)] for r, _ in _rows(file.path, _Notes())))
        )

    def scan(self, wants: Wants, start: Position = START, until: int = maxsize) -> Scan:
        self._notes = _Notes(self._header_notes)
        return _Scan(self.header, self._real_rows(self._notes), self._notes, until)

    def records(self, seqs: Iterable[int], index: Index) -> dict[int, Json]:
        wanted = set(seqs)
        rows = (row for row, _ in self._real_rows(_Notes()))
        return {row["seq"]: row for row in rows if row.get("seq") in wanted}

    def salvage(self) -> Salvage:
        notes = self._notes
        status: Any = "partial" if notes.lost else "salvaged" if notes.items else "intact"
        return Salvage(status, notes.items)

    def _real_rows(self, notes: _Notes) -> Iterator[tuple[Json, Line]]:
        # A running host may have added rows since the first pass.
        for (row, line), is_real in zip(_rows(self.file.path, notes), self._real, strict=False):
            if is_real:
                yield row, line
            else:
                seq = row[_seq_key(row)]
                notes.add(SetAside(note("seqs-used-again"), line.number, seq, seq), lost=False)


class _Scan(Scan):
    """Never settled, so that no checkpoint is made of it."""

    position, settled = START, False

    def __init__(
        self, header: Header, rows: Iterator[tuple[Json, Line]], notes: _Notes, until: int
    ) -> None:
        self._rows, self._notes, self._until = rows, notes, until
        self._surface, self._last_seq = SURFACE.init(header, None), -1

    @property
    def last_seq(self) -> int:
        return self._last_seq

    def blocks(self) -> Iterator[list[Event]]:
        for row, line in self._rows:
            seq, expected = row[_seq_key(row)], self._last_seq + 1
            if seq > self._until:
                return
            if seq > expected:
                self._notes.add(SetAside(note("events-lost"), line.number, expected, seq - 1))
            self._last_seq = seq
            try:
                events = self._events(row)
            except ImpossibleReplace as error:
                self._notes.add(SetAside(impossible(error), line.number, seq, seq))
            except MALFORMED as error:
                self._notes.add(SetAside(explain(error), line.number, seq, seq))
            else:
                yield events

    def _events(self, row: Json) -> list[Event]:
        records = unpack(row) if _seq_key(row) == "seq0" else (row,)
        events = [decode(record) for record in records if record["seq"] <= self._until]
        for event in events:
            self._surface, self._last_seq = SURFACE.apply(self._surface, event), event.seq
        return events


def _header(path: Path, notes: _Notes) -> Header:
    with open_regular_file(path) as file:
        lines = (line for line in every_line(file) if isinstance(line, Line) and line.data.strip())
        data = next((line.data for line in lines), b"")
    try:
        return parse_header(path, data)
    except BadLog:
        if not _is_event(loads_or_none(data)):
            raise
    notes.add(SetAside(note("header-lost"), 1))
    version = generation(path.name)
    return Header(path.parent.name, NEWEST_FORMAT if version is None else version)


def _rows(path: Path, notes: _Notes) -> Iterator[tuple[Json, Line]]:
    with open_regular_file(path) as file:
        for line in every_line(file):
            if isinstance(line, Damage):
                reason = note("at-byte", line.note, offset=line.offset)
                notes.add(SetAside(reason), lost=line.code != "torn-tail")
            elif _is_event(row := loads_or_none(line.data)):
                yield row, line
            elif line.number > 1 and line.data.strip():
                notes.add(SetAside(note("row-not-event"), line.number), lost=False)


def _real_branch(seqs: Sequence[int]) -> bytearray:
    """Which rows count: where seqs overlap the later ones do, unless one row alone is astray."""
    real, lowest_after = bytearray(len(seqs)), maxsize
    for index in reversed(range(len(seqs))):
        seq = seqs[index]
        is_astray = 0 < index < len(seqs) - 1 and seq < seqs[index - 1] < seqs[index + 1]
        if seq < lowest_after and not is_astray:
            real[index], lowest_after = True, seq
    return real


def _seq_key(row: Json) -> str:
    return "seq0" if row["type"] in PACKED_TYPES else "seq"


def _is_event(row: Any) -> bool:
    if type(row) is not dict or type(row.get("type")) is not str:
        return False
    seq, time = row.get(_seq_key(row)), row.get("time", row.get("time0"))
    return type(seq) is int and 0 <= seq < maxsize and type(time) is int
