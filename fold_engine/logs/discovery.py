"""Finding logs: under a folder, by session id, or the latest."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from fold_engine.errors import FoldEngineError
from fold_engine.logs.reader import LogFile
from projections.core.events import Header

_LOG_NAME = re.compile(r"session(?:\.v([1-9]\d*))?\.jsonl(?:\.zstd)?")
_KEPT_IN_NAMES = re.compile(r"[A-Za-z0-9._-]")
_LIST_THEM = "`fold-engine sessions` lists them."


def dsh_home() -> Path:
    return Path(os.environ.get("DSH_HOME") or "~/.dsh").expanduser()


def home_of(log: Path) -> Path:
    """The DSH home that a log lies in, or else its own folder."""
    folders = log.absolute().parents
    return folders[3] if len(folders) > 3 and folders[2].name == "sessions" else folders[0]


def generation(name: str) -> int | None:
    """The format version that a file name promises, or None if it is not a log's name."""
    found = _LOG_NAME.fullmatch(name)
    return int(found[1] or 0) if found else None


def newest_log(folder: Path, names: list[str] | None = None) -> Path | None:
    """The newest generation in one session's folder. The host never falls back to an older one."""
    names = [entry.name for entry in folder.iterdir()] if names is None else names
    logs = [(version, name) for name in names if (version := generation(name)) is not None]
    return folder / max(logs)[1] if logs else None


def logs_under(folder: Path) -> list[Path]:
    found = []
    for parent, folders, names in os.walk(session_root(folder)):
        folders[:] = sorted(set(folders) - {"node_modules", ".git"})
        if log := newest_log(Path(parent), names):
            found.append(log)
    return found


def session_root(folder: Path) -> Path:
    """A DSH home also holds large profiles, but logs only under `sessions`."""
    is_home = (folder / "sessions").is_dir() and (folder / "profiles").is_dir()
    return folder / "sessions" if is_home else folder


def find_logs(*names: str | Path | None) -> list[Path]:
    """The logs that PATH arguments mean, each once. With none, those of the DSH home."""
    logs: dict[Path, Path] = {}
    for name in [name for name in names if name] or [_existing_home()]:
        path = Path(name).expanduser()
        is_folder = name != "latest" and path.is_dir()
        for log in logs_under(path) if is_folder else [find_log(name)]:
            logs.setdefault(log.resolve(), log)
    return list(logs.values())


def find_root(name: str | None) -> Path:
    """The folder, or the one log, that a PATH argument means."""
    folder = Path(name).expanduser() if name else _existing_home()
    return folder if name != "latest" and folder.is_dir() else find_log(name or folder)


def find_log(name: str | Path) -> Path:
    """The log that a SESSION argument means."""
    if name == "latest":
        return _latest(_existing_home())
    path = Path(name).expanduser()
    if os.path.isdir(path):  # noqa: PTH112  Unlike Path's, it is False for an impossible name.
        logs = [log] if (log := newest_log(path)) else logs_under(path)
        if len(logs) != 1:
            raise FoldEngineError(f"{path}: holds {len(logs)} sessions. Name one; {_LIST_THEM}")
        return logs[0]
    if os.path.exists(path):  # noqa: PTH110
        return path
    return _by_id(str(name))


def read_header(path: Path) -> Header | None:
    try:
        with LogFile(path) as log:
            return log.header
    except FoldEngineError:
        return None


def session_id(path: Path) -> str:
    """From the header; a log too damaged for that goes by its folder."""
    header = read_header(path)
    return header.id if header else path.parent.name


def subagents_beside(log: Path, session: str) -> list[Header]:
    """The headers of a session's subagents that lie in the same project folder."""
    headers = map(read_header, _siblings(log))
    return [h for h in headers if h and h.subagent and h.parent == session]


def with_subagents(names: Iterable[str]) -> Iterator[str | Path]:
    """A session named by its id, or as `latest`, stands for its subagents too."""
    for name in names:
        yield name
        if name == "latest" or not os.path.exists(Path(name).expanduser()):  # noqa: PTH110
            log = find_log(name)
            others = {p: read_header(p) for p in _siblings(log)}
            family = {session_id(log)}
            while born := {
                p: h for p, h in others.items() if h and h.subagent and h.parent in family
            }:
                family = {header.id for header in born.values()}
                others = {path: header for path, header in others.items() if path not in born}
                yield from born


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


def logs_of_project(home: Path, project: Path) -> list[Path]:
    """The sessions that were started in a folder."""
    cwds = {log: header.cwd for log in logs_under(home) if (header := read_header(log))}
    return [
        log
        for log, cwd in cwds.items()
        if cwd and os.path.realpath(cwd) == os.path.realpath(project)
    ]


def _siblings(log: Path) -> list[Path]:
    project = log.absolute().parent.parent
    return logs_under(project) if project.name.startswith(("--", "_no-cwd")) else []


def expected_home() -> Path:
    """The DSH home, for work that can go on without one. A mistyped one must not pass unseen."""
    home = dsh_home()
    if not home.is_dir():
        logging.getLogger("fold_engine").warning("%s: found no DSH home. Check DSH_HOME.", home)
    return home


def _existing_home() -> Path:
    home = dsh_home()
    if not home.is_dir():
        raise FoldEngineError(
            f"{home}: there is no DSH home here. Set DSH_HOME, name a log, "
            "or try `fold-engine demo`."
        )
    return home


def _latest(home: Path) -> Path:
    logs = sorted(logs_under(home), key=lambda log: log.stat().st_mtime_ns, reverse=True)
    if not logs:
        raise FoldEngineError(f"{home}: holds no sessions yet. Try `fold-engine demo`.")
    # A subagent at work is not the session that its user means.
    own = (log for log in logs if not ((header := read_header(log)) and header.subagent))
    return next(own, logs[0])


def _by_id(prefix: str) -> Path:
    home = dsh_home()
    ids = {log: session_id(log) for log in logs_under(home)}
    matches = [log for log, name in ids.items() if name == prefix] or [
        log
        for log, name in ids.items()
        if name.startswith(prefix) or name.removeprefix("session-").startswith(prefix)
    ]
    if not matches:
        raise FoldEngineError(
            f"{prefix}: no such file, and no such session in {home}. {_LIST_THEM}"
        )
    if len(matches) > 1:
        some = ", ".join(ids[log] for log in matches[:3])
        raise FoldEngineError(f"{prefix}: fits {len(matches)} sessions ({some}). Type more of it.")
    return matches[0]
