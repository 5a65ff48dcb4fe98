"""The `Log` of such a format."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from sys import maxsize
from typing import Self

from attrs import asdict

from fold_engine.formats.contract import START, Index, Log, Position, Scan, Wants
from fold_engine.formats.findings import Finding, Report, Severity
from fold_engine.formats.jsonl.rows import BLANK, Row, Rows
from fold_engine.formats.jsonl.translator import Translator
from fold_engine.formats.lookup import by_place
from fold_engine.wording import Note, note
from fold_projections.core.events import UNREADABLE, Event, ToolCall
from fold_projections.core.jsontext import Json, dumps, loads

_BATCH_BYTES = 1 << 18  # Between two places that a scan can go on from. Each saves a state.
_BATCH_EVENTS = 2000
_MAX_FINDINGS = 100  # Of each code.


class JsonlLog(Log):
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
    def translator(self, wants: Wants, remembered: Json) -> Translator:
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
        translator = self.translator(wants, loads(start.state.encode()) if start.state else {})
        rows = Rows(self.file, self.parts, start.offset, start.next_seq, strict=self.is_strict)
        return _Scan(rows, translator, start, until)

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

    def events(self, seqs: Iterable[int], index: Index) -> dict[int, Event]:
        """A translator that remembers nothing gives the same bodies under the same seqs."""
        found: dict[int, Event] = {}
        for (first, offset), wanted in by_place(seqs, index).items():
            translator = self.translator(lambda kind, _: kind is ToolCall, {"looking_up": True})
            scan = _Scan(
                self.rows(offset, first), translator, Position(offset, 0, first), max(wanted)
            )
            found |= {e.seq: e for e in scan if e.seq in wanted}
        return found


class _Scan(Scan):
    def __init__(self, rows: Rows, translator: Translator, start: Position, until: int) -> None:
        self._rows, self.translator, self._until = rows, translator, until
        self.position, self._last_seq = start, start.next_seq - 1

    @property
    def last_seq(self) -> int:
        return self._last_seq

    def blocks(self) -> Iterator[list[Event]]:
        translator, until = self.translator, self._until
        joins, translate = translator.joins, translator.translate
        group: list[Row] = []
        translated: Row | None = (
            None  # The last row of the groups that are translated and not yet handed on.
        )
        for row in self._rows if self._last_seq < until else ():
            if not joins(group, row) and group:
                if group[-1].stop > until + 1:
                    break
                translate(group)
                translated, group = group[-1], []
                if (translated.end or 0) - self.position.offset >= _BATCH_BYTES or len(
                    translator.events
                ) >= _BATCH_EVENTS:
                    yield self._settled(translated)
                    translated = None
            group.append(row)
        else:
            self.torn = self._rows.torn
        if translated:
            yield self._settled(translated)
        if group and group[0].seq <= until:
            translate(group)
            self.settled, self._last_seq = False, min(until, group[-1].stop - 1)
            yield [event for event in translator.events if event.seq <= until]

    def _settled(self, last: Row) -> list[Event]:
        events, self.translator.events = self.translator.events, []
        self._last_seq, self.settled = last.stop - 1, last.end is not None
        if last.end is not None:
            state = dumps(asdict(self.translator.state, recurse=False)).decode()
            self.position = Position(last.end, 0, last.stop, state)
        return events
