"""A transcript, a page at a time."""

from attrs import evolve, frozen

from fold_engine.reports.transcript.entries import Entry, Filter, lines_of, with_text
from fold_engine.runtime.replay import Replay, source_of

PAGE_ENTRIES = 50
_SHOWN_CHARS = 4000


@frozen
class Page:
    """`clipped` are the seqs of entries whose text goes on. `marked` is an index in `entries`."""

    number: int
    entries: list[Entry]
    is_last: bool
    clipped: list[int]
    marked: int | None


def page_of(replay: Replay, chosen: Filter, number: int | None, seq: int | None) -> Page:
    """The page with that number, or with the first entry at or after that seq, or the last."""
    lines = list(lines_of(replay, chosen))
    later = (index for index, line in enumerate(lines) if seq is not None and line.seq >= seq)
    marked, last = next(later, None), max(1, -(-len(lines) // PAGE_ENTRIES))
    number = min(number or last, last) if marked is None else marked // PAGE_ENTRIES + 1
    start = (max(1, number) - 1) * PAGE_ENTRIES
    page = list(with_text(source_of(replay), lines[start : start + PAGE_ENTRIES]))
    clipped = [entry.seq for entry in page if len(entry.text) > _SHOWN_CHARS]
    shown = [evolve(entry, text=entry.text[:_SHOWN_CHARS]) for entry in page]
    return Page(number, shown, number == last, clipped, None if marked is None else marked - start)
