"""A transcript, a page at a time."""

from collections.abc import Iterable
from itertools import islice

from attrs import evolve, frozen

from fold_engine.reports.transcript.entries import Entry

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


def page_of(entries: Iterable[Entry], number: int | None, seq: int | None) -> Page:
    """The page with that number, or with the first entry at or after that seq, or the last."""
    rest = iter(entries)
    page, count = list(islice(rest, PAGE_ENTRIES)), 1
    while True:
        later = (index for index, entry in enumerate(page) if seq is not None and entry.seq >= seq)
        marked, following = next(later, None), list(islice(rest, PAGE_ENTRIES))
        if count == number or marked is not None or not following:
            clipped = [entry.seq for entry in page if len(entry.text) > _SHOWN_CHARS]
            shown = [evolve(entry, text=entry.text[:_SHOWN_CHARS]) for entry in page]
            return Page(count, shown, not following, clipped, marked)
        page, count = following, count + 1
