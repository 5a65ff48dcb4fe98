"""Where DSH keeps its logs, and what it calls them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from fold_engine.errors import FoldEngineError

_LOG_NAME = re.compile(r"session(?:\.v([1-9]\d*))?\.jsonl(?:\.zstd)?")
_KEPT_IN_NAMES = re.compile(r"[A-Za-z0-9._-]")


def dsh_home() -> Path:
    return Path(os.environ.get("DSH_HOME") or "~/.dsh").expanduser()


def generation(name: str) -> int | None:
    """The format version that a file name promises, or None if it is not a log's name."""
    found = _LOG_NAME.fullmatch(name)
    return int(found[1] or 0) if found else None


def newest_log(folder: Path, names: Sequence[str] | None = None) -> Path | None:
    """The newest generation in one session's folder. The host never falls back to an older one."""
    names = [entry.name for entry in folder.iterdir()] if names is None else names
    logs = [(version, name) for name in names if (version := generation(name)) is not None]
    return folder / max(logs)[1] if logs else None


def log_in_home(home: Path, session: str) -> Path:
    """Quick, because a session's folder is named after its id."""
    units = session.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    name = "".join(
        c if _KEPT_IN_NAMES.match(c := chr(int(u, 16))) else f"~{u.upper()}" for u in units
    )
    for folder in home.glob(f"sessions/*/{name}"):
        if log := newest_log(folder):
            return log
    raise FoldEngineError(f"The log of {session} is not under {home}.")
