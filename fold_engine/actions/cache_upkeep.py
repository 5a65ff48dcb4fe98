"""The cache holds titles, previews and words of sessions. They go when their session has."""

from collections.abc import Sequence
from pathlib import Path

from fold_engine.catalog import shelf
from fold_engine.locks import is_locked
from fold_engine.recall import index_path
from fold_engine.runtime import own_stores


def forget_deleted(seen: Sequence[Path] = ()) -> None:
    """Logs that were just `seen` are not looked for again."""
    own_stores.discard_orphans()
    shelf.discard_orphans(seen)
    if index_path().exists() and not is_locked(index_path()):  # Who holds it is doing this too.
        from fold_engine.recall import index

        index.discard_orphans(seen)
