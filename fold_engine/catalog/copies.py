"""Counting once what stands in several files: whole sessions, and stretches of them."""

from collections.abc import Iterable, Sequence

from attrs import evolve

from fold_engine.catalog.entries import Entry
from fold_engine.wording import Note, note
from fold_projections.core.events import Header


def each_once(
    entries: Iterable[Entry], originals: Sequence[Entry] = ()
) -> tuple[list[Entry], list[Note]]:
    """The logs that count, and a note on each stale copy that does not.

    Calls that one of the `originals` held first do not count either.
    """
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
    return _with_repeats(sorted(kept, key=lambda entry: entry.summary.path), originals), notes


def identity(header: Header) -> tuple[str | None, ...]:
    """Claude Code's subagents have short ids, which are unique only under their parent."""
    return header.agent, header.id, header.parent if header.subagent else None


def length_of(entry: Entry) -> tuple[int, int, int, str]:
    summary = entry.summary
    return summary.calls, summary.header.format, summary.last_seq, summary.path


def _with_repeats(entries: Sequence[Entry], originals: Sequence[Entry]) -> list[Entry]:
    """A call, with what led to it and came of it, belongs to the oldest file that holds it."""
    seen: set[int] = set()
    repeats = {}
    for entry in sorted(
        (entry for entry in (*entries, *originals) if entry.summary.keys), key=_age
    ):
        keys = memoryview(bytes.fromhex(entry.summary.keys)).cast("Q")
        if not seen.isdisjoint(keys):
            repeats[entry.summary.path] = _edges([key in seen for key in keys], entry.summary.leads)
        seen.update(keys)
        seen.discard(0)  # A call with no key.
    return [
        evolve(entry, repeats=edges)
        if (edges := repeats.get(entry.summary.path, ())) != entry.repeats
        else entry
        for entry in entries
    ]


def unnamed_parents(entries: Iterable[Entry]) -> dict[str, str]:
    """By path, for a fork that does not name its parent: the session that it last copied from."""
    holders, parents = dict[int, str](), dict[str, str]()
    for entry in sorted((e for e in entries if e.summary.keys and not e.header.subagent), key=_age):
        keys = [key for key in memoryview(bytes.fromhex(entry.summary.keys)).cast("Q") if key]
        if not entry.header.parent and (shared := [holders[key] for key in keys if key in holders]):
            parents[entry.summary.path] = shared[-1]
        holders |= {key: entry.header.id for key in keys if key not in holders}
    return parents


def _edges(is_repeated: list[bool], leads: list[int]) -> tuple[int, ...]:
    changes = zip([False, *is_repeated], [*is_repeated, False], [0, *leads[1:]], strict=True)
    return tuple(seq for before, now, seq in changes if before != now)


def _age(entry: Entry) -> tuple[int, bool, int, str]:
    """A copy may bring the times of its original along."""
    summary = entry.summary
    return entry.header.created_at, bool(entry.header.parent), summary.title.active_at, summary.path
