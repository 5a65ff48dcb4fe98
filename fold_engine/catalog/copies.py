"""Counting once what stands in several files: whole sessions, and single calls."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from sys import byteorder

from attrs import frozen

from fold_engine.catalog.bills import KEY_CHARS, key_digest
from fold_engine.catalog.books import Entry
from fold_engine.catalog.shelf import book_of, headers_of, outcomes
from fold_engine.formats import DSH
from fold_engine.prices import PriceTable
from fold_engine.runtime.many import Workers
from fold_engine.wording import Note, note
from fold_projections.charges import Charge
from fold_projections.core.events import Header


@frozen
class Counted:
    """A log that counts. `repeated` holds the digests of its calls that another file bills."""

    entry: Entry
    repeated: frozenset[str] = frozenset()

    def charges(self, prices: PriceTable) -> Iterator[tuple[Charge, bool]]:
        """Each with whether it is billed here."""
        for charge in book_of(Path(self.entry.path), prices).charges():
            yield charge, not (charge.call.key and key_digest(charge.call.key) in self.repeated)

    def repeated_seqs(self, prices: PriceTable) -> frozenset[int]:
        found = self.charges(prices) if self.repeated else ()
        return frozenset(charge.call.seq for charge, is_billed in found if not is_billed)


def each_once(entries: Iterable[Entry]) -> tuple[list[Counted], list[Note]]:
    """The logs that count, and a note on each copy that does not."""
    sessions: dict[tuple[str | None, ...], list[Entry]] = {}
    for entry in entries:
        sessions.setdefault(identity(entry.header), []).append(entry)
    kept, notes = [], []
    for copies in sessions.values():
        longest = max(copies, key=length_of) if len(copies) > 1 else copies[0]
        kept.append(longest)
        notes += [
            note("copy-left-out", path=copy.path, session=copy.header.id, kept=longest.path)
            for copy in copies
            if copy is not longest
        ]
    return _with_repeats(kept), notes


def billed_once(
    logs: Sequence[Path], prices: PriceTable, workers: Workers
) -> tuple[dict[Path, frozenset[int]], list[Note]]:
    """The logs that count, each with the seqs of its calls that another file bills.

    For those who read whole logs themselves. Only a log that may repeat another is read here.
    """
    headers = headers_of(logs)
    copies = Counter(map(identity, headers.values()))
    doubtful = [log for log, h in headers.items() if copies[identity(h)] > 1 or h.agent != DSH]
    entries = {read.path: read.value for read in outcomes(doubtful, prices, workers) if read.value}
    counted, notes = each_once(entries.values())
    kept = {log.entry.path: log.repeated_seqs(prices) for log in counted}
    return {
        log: kept.get(str(log.absolute()), frozenset())
        for log in logs
        if log not in entries or entries[log].path in kept
    }, notes


def identity(header: Header) -> tuple[str | None, ...]:
    """Claude Code's subagents have short ids, which are unique only under their parent."""
    return header.agent, header.id, header.parent if header.subagent else None


def length_of(entry: Entry) -> tuple[int, int, int, str]:
    return entry.bill.calls, entry.header.format, entry.last_seq, entry.path


def _with_repeats(entries: Sequence[Entry]) -> list[Counted]:
    """A call belongs to the oldest file that holds it."""
    seen: set[int] = set()
    repeats = {}
    for entry in sorted((entry for entry in entries if entry.bill.keys), key=_age):
        keys = entry.bill.keys
        own = set(memoryview(bytes.fromhex(keys)).cast("Q"))
        if shared := own & seen:
            repeats[entry.path] = frozenset(
                key.to_bytes(KEY_CHARS // 2, byteorder).hex() for key in shared
            )
        seen |= own
    return [Counted(entry, repeats.get(entry.path, frozenset())) for entry in entries]


def _age(entry: Entry) -> tuple[int, bool, int, str]:
    """A copy may bring the times of its original along."""
    return entry.header.created_at, bool(entry.header.parent), entry.caption.active_at, entry.path
