"""One log file, open for reading. Nothing here writes or locks."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from sys import maxsize
from types import TracebackType
from typing import TYPE_CHECKING, BinaryIO, Self
from zlib import crc32

from attrs import frozen

from fold_engine.errors import BadLog, FoldEngineError
from fold_engine.logs.frames import BadBytes, Block, is_compressed, plain_blocks, zstd_blocks
from fold_engine.logs.header import parse_header
from fold_engine.logs.packing import PACKED_TYPES, unpack
from fold_engine.logs.rows import BadRow, RowReader, Wants
from projections.core.events import EndSeed, Event
from projections.core.jsontext import Json, loads

if TYPE_CHECKING:
    from sortedcontainers import SortedDict

Fingerprint = str

_CHECKED_BYTES = 1 << 17
_ROW_START = re.compile(rb'\{"type":"[^"\\]*","seq0?":(\d+),')


@frozen
class Position:
    """A place between two frames: its byte offset, the lines before it and the seq after it."""

    offset: int = 0
    lines: int = 0
    next_seq: int = 0


START = Position()


@frozen
class Stamp:
    offset: int
    checksum: int
    size: int
    identity: str
    changed: str


def fingerprint(log: Path) -> Fingerprint:
    """Changes whenever a log is written to or replaced."""
    status = log.stat()
    return f"{_identity(status)}/{status.st_size}/{_changed(status)}"


def open_regular_file(path: Path) -> BinaryIO:
    """A pipe or a device could block for ever."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise FoldEngineError(f"{path}: not a regular file. Name a DSH session log.")
        return path.open("rb", buffering=1 << 16)  # Small frames are found by seeking in this.
    except OSError as error:
        raise FoldEngineError(f"{path}: {error.strerror}. Check the path.") from None


class LogFile:
    def __init__(self, path: Path) -> None:
        self.path, self.file = path, open_regular_file(path)
        try:
            self.stat = os.fstat(self.file.fileno())
            self.compressed = is_compressed(self.file)
            self.header_line = self._first_line()
            self.header = parse_header(path, self.header_line)
        except BaseException:
            self.file.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.file.close()

    def blocks(self, offset: int = 0) -> Iterator[Block]:
        """The lines from `offset` on. The header is blanked, so that lines keep their numbers."""
        in_header = offset == 0
        for block in self._raw_blocks(offset):
            for index, line in enumerate(block.lines if in_header else ()):
                block.lines[index], in_header = b"\n", line != self.header_line
                if not in_header:
                    break
            yield block

    def stamp(self, offset: int) -> Stamp:
        """Evidence that a later reader can use to tell whether the first `offset` bytes stand."""
        size = min(offset, _CHECKED_BYTES)
        resume_at = self.file.tell()
        self.file.seek(offset - size)
        checksum = crc32(self.file.read(size), crc32(self.header_line))
        self.file.seek(resume_at)
        return Stamp(offset, checksum, self.stat.st_size, _identity(self.stat), _changed(self.stat))

    def continues(self, stamp: Stamp) -> bool:
        """Whether this is the stamped file, untouched or appended to."""
        now = os.fstat(self.file.fileno())
        untouched = (now.st_size, _changed(now)) == (stamp.size, stamp.changed)
        return (
            _identity(now) == stamp.identity
            and (untouched or now.st_size > stamp.size)
            and self.stamp(stamp.offset).checksum == stamp.checksum
        )

    def records(self, seqs: Iterable[int], index: "SortedDict[int, int]") -> dict[int, Json]:
        """Look records up by seq. `index` maps the first seq of each block to its offset."""
        found: dict[int, Json] = {}
        by_offset: dict[int, set[int]] = {}
        for seq in sorted(seqs):
            _, offset = index.peekitem(index.bisect_right(seq) - 1)
            by_offset.setdefault(offset, set()).add(seq)
        for offset, wanted in by_offset.items():
            for block in self.blocks(offset):
                found |= _pick(block.lines, wanted)
                if wanted <= found.keys():
                    break
        return found

    def _first_line(self) -> bytes:
        try:
            if not self.compressed and self.file.seek(0) == 0 and b"\0" in self.file.read(4):
                self.file.seek(0)
                return self.file.read(4)  # Not text: do not search it for a line's end.
            for block in self._raw_blocks(0):
                for line in block.lines:
                    if line.strip(b"\xef\xbb\xbf \t\r\n"):
                        return line
        except BadLog as error:
            raise BadLog(
                self.path, error.place, error.problem, "Restore it from a backup."
            ) from None
        problem = "there is no complete header line" if self.stat.st_size else "the file is empty"
        raise BadLog(self.path, "line 1", problem, "Name a DSH session log.")

    def _raw_blocks(self, offset: int) -> Iterator[Block]:
        try:
            yield from (zstd_blocks if self.compressed else plain_blocks)(self.file, offset)
        except BadBytes as error:
            raise BadLog(self.path, f"byte {error.offset:,}", str(error)) from None


class Scan:
    """One pass over a log's events, a block at a time, that knows where it could be resumed."""

    def __init__(
        self, log: LogFile, wants: Wants, start: Position = START, until: int = maxsize
    ) -> None:
        self._log, self._until = log, until
        # Only a frame's checksum vouches for rows that are skipped unparsed.
        self._rows = RowReader(wants, start.next_seq, until, strict=not log.compressed)
        self._lines = start.lines
        self.position = start
        self.settled = True  # Whether all that was read lies before `position`.
        self.torn = False

    @property
    def last_seq(self) -> int:
        return self._rows.next_seq - 1

    def blocks(self) -> Iterator[list[Event]]:
        """Whole blocks, because decoding and folding in long runs keeps the CPU's caches warm."""
        if self.last_seq >= self._until:
            return
        for block in self._log.blocks(self.position.offset):
            yield self._events(block)
            if self.last_seq >= self._until:
                return

    def __iter__(self) -> Iterator[Event]:
        for events in self.blocks():
            yield from events

    def _events(self, block: Block) -> list[Event]:
        self.torn = block.torn
        try:
            events = self._rows.events(block.lines)
        except BadRow as error:
            number = self._lines + [id(line) for line in block.lines].index(id(error.line)) + 1
            raise BadLog(self._log.path, f"line {number:,}", str(error)) from None
        self._lines += len(block.lines)
        if block.end is not None and self.last_seq < self._until:
            self.position = Position(block.end, self._lines, self._rows.next_seq)
            self.settled = True
        elif block.lines:
            self.settled = False
        return events


def inherited_events(log: LogFile) -> int:
    """How many events a fork copied from its parent. From v2 on, only its last marker says."""
    if log.header.inherited is not None:
        return log.header.inherited
    marks = Scan(log, lambda kind, _: kind is EndSeed)
    return max((e.seq for e in marks if isinstance(e, EndSeed) and e.inherited), default=maxsize)


def _identity(status: os.stat_result) -> str:
    return str(status.st_ino)  # As text: it can be wider than a JSON number.


def _changed(status: os.stat_result) -> str:
    return f"{status.st_mtime_ns}/{status.st_ctime_ns}"


def _pick(lines: list[bytes], wanted: set[int]) -> dict[int, Json]:
    found: dict[int, Json] = {}
    for line in lines:
        start = _ROW_START.match(line)
        if line.isspace() or (start and int(start[1]) not in wanted):
            continue
        try:
            row = loads(line)
            rows = unpack(row) if row["type"] in PACKED_TYPES else (row,)
            found |= {row["seq"]: row for row in rows if row["seq"] in wanted}
        except (ValueError, LookupError, TypeError):
            break  # Damage after the seq that a replay stopped at.
    return found
