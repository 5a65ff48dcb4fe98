"""The `Log` of such a format."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from sys import maxsize
from typing import Self

from attrs import asdict

from fold_engine.formats.contract import START, Index, Log, Position, Scan, Wants
from fold_engine.formats.findings import Finding, Report, Severity
from fold_engine.formats.lookup import by_place
from fold_engine.formats.unnumbered.rows import BLANK, UNREADABLE, Row, Rows
from fold_engine.formats.unnumbered.telling import Teller
from fold_engine.wording import Note, note
from fold_projections.core.events import Event, Message
from fold_projections.core.jsontext import Json, dumps, loads

_BATCH_BYTES = 1 << 18  # Between two places that a scan can go on from. Each saves the teller's.
_BATCH_EVENTS = 2000
_MAX_FINDINGS = 100  # Of each code.


class UnnumberedLog(Log):
    KNOWN_TYPES: frozenset[str]
    is_strict = True

    def salvaging(self) -> Self:
        self.is_strict = False
        return self

    @staticmethod
    @abstractmethod
    def parts(record: Json) -> int:
        """How many messages and calls a record can give, at most."""

    @abstractmethod
    def teller(self, wants: Wants, remembered: Json) -> Teller:
        """`remembered` holds the fields of its `Place`."""

    @abstractmethod
    def broken_links(self, row: Row, seen: set[str]) -> Iterator[Note]:
        """Asked for each row in order. It adds to `seen` the names that later rows may use."""

    def audit(self) -> Report:
        """What cannot be read. Whether its agent would resume it is not ours to say."""
        findings: list[Finding] = []
        counts, unknown, seen = Counter[str](), Counter[str](), set[str]()
        rows, number = self.rows(), 0

        def add(code: str, severity: Severity, why: Note, row: Row | None = None) -> None:
            counts[code] += 1
            if counts[code] <= _MAX_FINDINGS:
                advice = note(f"advice-other-{code}")
                findings.append(
                    Finding(
                        code,
                        severity,
                        row.seq if row else None,
                        why,
                        advice,
                        number if row else None,
                    )
                )

        for row in rows:
            number += 1
            if row.type == UNREADABLE:
                add("bad-event", "warning", note("row-not-event"), row)
            elif row.type != BLANK and row.type not in self.KNOWN_TYPES:
                unknown[row.type] += 1
            for why in self.broken_links(row, seen):
                add("broken-link", "warning", why, row)
        if rows.altered:
            add("altered", "warning", rows.altered)
        if rows.torn:
            add("torn-tail", "info", note("line-unfinished"))
        for kind, count in unknown.items():
            add("unknown-event", "info", note("records-unknown", count=count, type=kind))
        header = self.header
        return Report(
            str(self.file.path),
            header.id,
            header.format,
            number,
            None,
            None,
            findings,
            header.agent,
        )

    def scan(self, wants: Wants, start: Position = START, until: int = maxsize) -> Scan:
        teller = self.teller(wants, loads(start.state.encode()) if start.state else {})
        rows = Rows(self.file, self.parts, start.offset, start.next_seq, strict=self.is_strict)
        return _Scan(rows, teller, start, until)

    def rows(self, offset: int = 0, seq: int = 0) -> Rows:
        return Rows(self.file, self.parts, offset, seq)

    def records(self, seqs: Iterable[int], index: Index) -> dict[int, Json]:
        found: dict[int, Json] = {}
        for (first, offset), wanted in by_place(seqs, index).items():
            last = max(wanted)
            for row in self.rows(offset, first):
                found |= dict.fromkeys(wanted.intersection(range(row.seq, row.stop)), row.record)
                if row.stop > last:
                    break
        return found

    def messages(self, seqs: Iterable[int], index: Index) -> dict[int, Message]:
        """A teller that remembers nothing gives the same bodies under the same seqs."""
        found: dict[int, Message] = {}
        for (first, offset), wanted in by_place(seqs, index).items():
            teller = self.teller(lambda kind, _: False, {"looking_up": True})
            scan = _Scan(self.rows(offset, first), teller, Position(offset, 0, first), max(wanted))
            found |= {e.seq: e for e in scan if isinstance(e, Message) and e.seq in wanted}
        return found


class _Scan(Scan):
    def __init__(self, rows: Rows, teller: Teller, start: Position, until: int) -> None:
        self._rows, self.teller, self._until = rows, teller, until
        self.position, self._last_seq = start, start.next_seq - 1

    @property
    def last_seq(self) -> int:
        return self._last_seq

    def blocks(self) -> Iterator[list[Event]]:
        teller, until = self.teller, self._until
        joins, tell = teller.joins, teller.tell
        group: list[Row] = []
        told: Row | None = None  # The last row of the groups that are told and not yet handed on.
        for row in self._rows if self._last_seq < until else ():
            if not joins(group, row) and group:
                if group[-1].stop > until + 1:
                    break
                tell(group)
                told, group = group[-1], []
                if (told.end or 0) - self.position.offset >= _BATCH_BYTES or len(
                    teller.events
                ) >= _BATCH_EVENTS:
                    yield self._settled(told)
                    told = None
            group.append(row)
        else:
            self.torn = self._rows.torn
        if told:
            yield self._settled(told)
        if group and group[0].seq <= until:
            tell(group)
            self.settled, self._last_seq = False, min(until, group[-1].stop - 1)
            yield [event for event in teller.events if event.seq <= until]

    def _settled(self, last: Row) -> list[Event]:
        events, self.teller.events = self.teller.events, []
        self._last_seq, self.settled = last.stop - 1, last.end is not None
        if last.end is not None:
            state = dumps(asdict(self.teller.place, recurse=False)).decode()
            self.position = Position(last.end, 0, last.stop, state)
        return events
