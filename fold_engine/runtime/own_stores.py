"""The databases that each belong to one log or folder, and go when it has gone."""

import os
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from fold_engine.files import make_private_folder, replacing
from fold_engine.formats.archive import is_gone
from fold_engine.places import cache_home
from fold_engine.runtime.store import Store, open_store
from fold_engine.text import digest

_LABEL = ".owner"  # Beside each database, since a path is quicker to read from a plain file.


def store_path(owner: Path, use: str = "states") -> Path:
    return _folder() / f"{digest(str(owner.resolve()), 32)}-{use}.mdb"


def open_own_store(owner: Path, use: str = "states") -> AbstractContextManager[Store]:
    path = store_path(owner, use)
    if not path.with_suffix(_LABEL).exists():
        make_private_folder(path.parent)
        with replacing(path.with_suffix(_LABEL), durable=False) as label:
            label.write(os.fsencode(owner.resolve()))
    return open_store(path)


def discard_orphans() -> None:
    files = list(_folder().glob("[!.]*"))
    owned = {file.stem for file in files if file.suffix == _LABEL and _has_owner(file)}
    for file in files:
        if file.name.partition(".")[0] not in owned:
            with suppress(OSError):
                file.unlink()


def _has_owner(label: Path) -> bool:
    with suppress(OSError, ValueError):
        return not is_gone(Path(os.fsdecode(label.read_bytes())))
    return False


def _folder() -> Path:
    return cache_home() / "checkpoints"
