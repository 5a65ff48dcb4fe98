"""A damaged log to a sound file."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import zstandard
from attrs import frozen

from fold_engine.errors import Refused
from fold_engine.formats.dsh.audit import validate_log
from fold_engine.formats.dsh.audit.faults import Fault
from fold_engine.formats.dsh.audit.schema import SURFACE_TYPES
from fold_engine.formats.dsh.branch import Branch, Losses
from fold_engine.formats.dsh.decode import MALFORMED, explain
from fold_engine.formats.dsh.header import header_of
from fold_engine.formats.dsh.repair.header import mended_header
from fold_engine.formats.dsh.repair.mender import Mender
from fold_engine.formats.dsh.repair.tape import Tape
from fold_engine.formats.findings import SetAside
from fold_engine.wording import Note, note
from fold_projections.core.jsontext import Json, dumps

_FRAME_BYTES = 1 << 16
_ROUNDS = 6


@frozen
class Rewritten:
    header: Json
    steps: list[Note]
    set_aside: list[SetAside]
    renumbered: bool


def rewrite(source: Path, target: Path, *, home: Path | None, compress: bool) -> Rewritten:
    """Writes `target`, which the audit has then passed, or raises `Refused`.

    An event that the audit still objects to is set aside in a further round, but never a message.
    """
    branch = Branch(source)
    header, header_steps = mended_header(source, branch)
    unwanted: dict[int | None, Note] = {}
    while True:
        losses = Losses()
        with tempfile.TemporaryFile(dir=target.parent) as body:
            with _framing(body, compress) as write:
                tape = Tape(header_of(header), write, losses)
                _mend(branch, Mender(tape, header_of(header), home), tape, losses, unwanted)
            settled = _with_fork_marks(header, tape)
            _join(target, settled, body, compress)
        report, _ = validate_log(target, home=home, first_error_only=True)
        if report.opens_now:
            steps = header_steps + [note("mended-header")] * (
                settled != header and not header_steps
            )
            steps += [note("put-rows-in-order")] * branch.is_rearranged + tape.steps
            moved = tape.numbers.has_moved or branch.is_rearranged
            return Rewritten(settled, steps + [note("renumbered")] * moved, losses.items, moved)
        error = next(finding for finding in report.findings if finding.severity == "error")
        culprit = None if error.seq is None else tape.numbers.old(error.seq)
        if culprit is None or culprit in unwanted or len(unwanted) == _ROUNDS:
            raise Refused(note("cannot-repair", error.message))
        unwanted[culprit] = error.message


def _mend(
    branch: Branch, mender: Mender, tape: Tape, losses: Losses, unwanted: dict[int | None, Note]
) -> None:
    try:
        for row, seq, line in branch.rows(losses):
            row["seq0" if "seq0" in row else "seq"] = seq
            if seq in unwanted and str(row.get("type")) not in SURFACE_TYPES:
                tape.set_aside(row, unwanted[seq])
            else:
                mender.take(row, line.data)
        mender.finish()
    except (Fault, *MALFORMED) as error:
        why = error.note if isinstance(error, Fault) else explain(error)
        raise Refused(
            note("cannot-repair", note("event-malformed", why, seq=tape.reading))
        ) from error


def _with_fork_marks(header: Json, tape: Tape) -> Json:
    if header["version"] >= 2:
        return header | {"isSeeded": tape.references.seed_marked}
    if not (inherited := header.get("seedLength")):
        return header
    return header | {"seedLength": tape.numbers.count_before(inherited)}


@contextmanager
def _framing(file: IO[bytes], compress: bool) -> Iterator[Callable[[bytes], None]]:
    batch, compressor = bytearray(), zstandard.ZstdCompressor(write_checksum=True)

    def flush() -> None:
        file.write(compressor.compress(batch) if compress and batch else batch)
        batch.clear()

    def write(line: bytes) -> None:
        batch.extend(line)
        if len(batch) >= _FRAME_BYTES:
            flush()

    yield write
    flush()


def _join(target: Path, header: Json, body: IO[bytes], compress: bool) -> None:
    with target.open("wb") as file:
        with _framing(file, compress) as write:
            write(dumps(header) + b"\n")
        body.seek(0)
        shutil.copyfileobj(body, file)
