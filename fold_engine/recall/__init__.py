"""Getting back what left the context, and carrying decisions into the next session."""

from pathlib import Path

from fold_engine.places import cache_home


def index_path() -> Path:
    return cache_home() / "recall.sqlite3"
