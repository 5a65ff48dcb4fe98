"""The audit of one file: its frames, its header, and then every row."""

from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import orjson
from attrs import evolve

from fold_engine.formats.dsh.audit.faults import Fault, advice
from fold_engine.formats.dsh.audit.schema import header_shape
from fold_engine.formats.dsh.audit.shapes import misfit
from fold_engine.formats.dsh.audit.validator import Validator
from fold_engine.formats.dsh.frames import Damage, Line, every_line
from fold_engine.formats.dsh.header import NEWEST_FORMAT, header_of
from fold_engine.formats.findings import Finding, Report
from fold_engine.formats.logfile import open_regular_file
from fold_engine.wording import Note, note
from fold_projections.core.jsontext import loads_or_none

_MAX_FINDINGS = 100  # Of each code and severity.


def validate_log(path: Path) -> tuple[Report, Validator | None]:
    """The report, and the validator as it stands at the log's end, if it has a header."""
    with open_regular_file(path) as file:
        lines = every_line(file)
        first = list(islice(lines, 2))
        validator, findings = _read_header(first)
        if validator is None:
            return Report(str(path), None, None, 0, False, findings), None
        counts = Counter[tuple[str, str]]()
        for finding in _row_findings(path, validator, chain(first[1:], lines)):
            counts[kind := (finding.code, finding.severity)] += 1
            findings += [finding] if counts[kind] <= _MAX_FINDINGS else []
        findings += [_located(finding, file) for finding in validator.finish()]
    header = validator.header
    resumable = all(f.severity != "error" for f in findings)
    return Report(
        str(path), header.id, header.format, validator.next_seq, resumable, findings
    ), validator


def _read_header(first: list[Line | Damage]) -> tuple[Validator | None, list[Finding]]:
    def bad(problem: Note, code: str = "bad-header") -> list[Finding]:
        return [Finding(code, "error", None, problem, advice(code), 1, 0)]

    line = first[0] if first else None
    if not isinstance(line, Line):
        return None, bad(line.note if line else note("log-is-empty"))
    row = loads_or_none(line.data.removeprefix(BOM_UTF8))
    if type(row) is not dict or row.get("type") != "session" or type(row.get("version")) is not int:
        return None, bad(note("first-line-no-header"))
    if not 0 <= row["version"] <= NEWEST_FORMAT:
        return None, bad(
            note("version-unknown", version=row["version"], newest=NEWEST_FORMAT), "unknown-version"
        )
    shape = header_shape(row["version"])
    validator = Validator(header_of({"id": ""} | row))
    if line.data.startswith(BOM_UTF8):
        return validator, bad(note("byte-order-mark"))
    if problem := misfit(row, shape):
        is_unreadable = problem.path in (("id",), ("isSeeded",))
        return None if is_unreadable else validator, bad(note("in-header", problem.note))
    if row["version"] >= 2 and (extra := row.keys() - {key.rstrip("?") for key in shape}):
        return validator, bad(note("in-header", note("field-unknown", field=min(extra))))
    if first[1:] and first[1].offset == 0:
        return validator, bad(note("repacked"))
    return validator, []


def _row_findings(
    path: Path, validator: Validator, lines: Iterator[Line | Damage]
) -> Iterator[Finding]:
    may_drop_tail, seen_blank = True, False
    for line in lines:
        if isinstance(line, Damage):
            yield _of_damage(line)
            if line.code == "bad-frame":
                validator.lose_history()
            continue
        row: Any
        try:
            row, suspect = orjson.loads(line.data), False
        except orjson.JSONDecodeError:
            row, suspect = loads_or_none(line.data), True
        is_blank = row is None and line.data.isspace()
        fault = (
            Fault("bad-event", note("line-blank")) if is_blank else validator.envelope_fault(row)
        )
        if fault and may_drop_tail:
            if not line.sealed and not _ends_a_turn_from(path, line.number):
                yield _dropped_tail(validator.finding(fault, row), line)
                return
            may_drop_tail = False
        if fault and is_blank:
            findings = [] if seen_blank else [validator.finding(fault, row)]
            seen_blank = True
        else:
            findings = validator.check_event(row, fault)
        if suspect and type(row) is dict:
            findings += validator.check_text(row)
        for finding in findings:
            yield evolve(finding, row=line.number, offset=line.offset)


def _of_damage(damage: Damage) -> Finding:
    finding = Finding(
        damage.code, "error", None, damage.note, advice(damage.code), None, damage.offset
    )
    repaired = advice("host-repairs")
    return (
        finding
        if damage.fatal
        else evolve(finding, severity="warning", advice=repaired, cut_on_resume=True)
    )


def _dropped_tail(finding: Finding, line: Line) -> Finding:
    message = note("tail-dropped", finding.message)
    code = "torn-tail" if finding.seq is None else finding.code
    keep = advice("tail-dropped")
    return Finding(
        code, "warning", finding.seq, message, keep, line.number, line.offset, None, True
    )


def _ends_a_turn_from(path: Path, number: int) -> bool:
    """The host drops a damaged tail only if no turn was completed in it."""
    with open_regular_file(path) as file:
        rows = _rows(file, number)
        return any(row.get("type") == "turn/end" for row, _ in rows)


def _located(finding: Finding, file: BinaryIO) -> Finding:
    if finding.seq is not None:
        for row, line in _rows(file, 2):
            if row.get("seq") == finding.seq:
                return evolve(finding, row=line.number, offset=line.offset)
    return finding


def _rows(file: BinaryIO, first_number: int) -> Iterator[tuple[Any, Line]]:
    for line in every_line(file):
        if isinstance(line, Line) and line.number >= first_number:
            row = loads_or_none(line.data)
            if type(row) is dict:
                yield row, line
