"""A replay that reads on past damage. It uses no checkpoint and leaves none."""

from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from sys import maxsize
from typing import Any, Literal

from attrs import evolve, frozen

from fold_engine.errors import BadLog
from fold_engine.logs.damage import Damage, Line, every_line
from fold_engine.logs.decode import MALFORMED, decode, explain
from fold_engine.logs.discovery import generation
from fold_engine.logs.header import NEWEST_FORMAT, parse_header
from fold_engine.logs.packing import PACKED_TYPES, unpack
from fold_engine.logs.reader import open_regular_file
from fold_engine.runtime.fold import BadSurfaceOp, Fold
from fold_engine.runtime.replay import Replay
from projections.core.contract import AnyProjection
from projections.core.events import Header
from projections.core.jsontext import Json, loads_or_none

_MAX_NOTES = 200


@frozen
class SetAside:
    reason: str
    row: int | None = None
    first_seq: int | None = None
    last_seq: int | None = None


@frozen
class Salvage:
    """`salvaged`: only repeated or unfinished rows were left out. `partial`: events are missing."""

    status: Literal["intact", "salvaged", "partial"]
    set_aside: list[SetAside]


class _Notes:
    def __init__(self) -> None:
        self.items: list[SetAside] = []
        self.lost = False

    def add(self, note: SetAside, *, lost: bool = True) -> None:
        self.lost |= lost
        last = self.items[-1] if self.items else None
        if last and last.reason == note.reason and last.last_seq == (note.first_seq or 0) - 1:
            self.items[-1] = evolve(last, last_seq=note.last_seq)
        elif len(self.items) < _MAX_NOTES:
            self.items.append(note)


def salvage_log(
    path: Path, projections: Sequence[AnyProjection], at: int | None
) -> tuple[Replay, Salvage]:
    notes = _Notes()
    header = _header(path, notes)
    real = _real_branch(array("q", (row[_seq_key(row)] for row, _ in _rows(path, _Notes()))))
    fold, last_seq = Fold(header, projections), -1
    # A running host may have added rows since the first pass.
    for (row, line), is_real in zip(_rows(path, notes), real, strict=False):
        seq = row[_seq_key(row)]
        if not is_real:
            notes.add(SetAside("a later writer used these seqs", line.number, seq, seq), lost=False)
            continue
        if at is not None and seq > at:
            break
        if seq > last_seq + 1:
            notes.add(SetAside("these events are missing", line.number, last_seq + 1, seq - 1))
        last_seq = seq
        try:
            for record in unpack(row) if _seq_key(row) == "seq0" else (row,):
                if at is None or record["seq"] <= at:
                    last_seq = record["seq"]
                    fold.feed([decode(record)])
        except BadSurfaceOp as error:
            notes.add(SetAside(str(error), line.number, seq, seq))
        except MALFORMED as error:
            notes.add(SetAside(explain(error), line.number, seq, seq))
    replay = Replay(path, header, last_seq, False, projections, fold.states, fold.failures, {})
    status: Any = "partial" if notes.lost else "salvaged" if notes.items else "intact"
    return replay, Salvage(status, notes.items)


def _header(path: Path, notes: _Notes) -> Header:
    with open_regular_file(path) as file:
        lines = (line for line in every_line(file) if isinstance(line, Line) and line.data.strip())
        data = next((line.data for line in lines), b"")
    try:
        return parse_header(path, data)
    except BadLog:
        if not _is_event(loads_or_none(data)):
            raise
    notes.add(SetAside("the header is missing, so the session's id is its folder's name", 1))
    version = generation(path.name)
    return Header(path.parent.name, NEWEST_FORMAT if version is None else version)


def _rows(path: Path, notes: _Notes) -> Iterator[tuple[Json, Line]]:
    with open_regular_file(path) as file:
        for line in every_line(file):
            if isinstance(line, Damage):
                reason = f"at byte {line.offset:,}, {line.problem}"
                notes.add(SetAside(reason), lost=line.code != "torn-tail")
            elif _is_event(row := loads_or_none(line.data)):
                yield row, line
            elif line.number > 1 and line.data.strip():
                notes.add(SetAside("this row is not an event", line.number), lost=False)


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
