"""Where in a file to start looking for a seq."""

from collections.abc import Iterable

from fold_engine.formats.contract import Index


def by_place(seqs: Iterable[int], index: Index) -> dict[tuple[int, int], set[int]]:
    """The seqs, grouped by the nearest indexed seq and offset before them, in the file's order."""
    from sortedcontainers import SortedDict

    places = SortedDict({0: 0, **index})
    groups: dict[tuple[int, int], set[int]] = {}
    for seq in sorted(seqs):
        groups.setdefault(places.peekitem(places.bisect_right(seq) - 1), set()).add(seq)
    return groups
