"""Finding logs: under a folder, by session id, or the latest."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from fold_engine.errors import FoldEngineError
from fold_engine.formats import AGENTS, DSH, format_named, open_log
from fold_engine.formats.archive import container, is_archive, member_folders
from fold_engine.wording import note
from fold_projections.core.events import Header

_EXPORT_NAME = re.compile(r"dsh-session-.*\.zip")
_STORE_NAMES = ("sessions.sqlite", "sessions.sqlite3", "sessions.db")
_LIST_THEM = "`fold-engine sessions` lists them."


_logger = logging.getLogger("fold_engine")


def dsh_home() -> Path:
    return format_named(DSH).home()


def home_of(log: Path) -> Path:
    """The DSH home that a log lies in, or else its own folder."""
    folders = log.absolute().parents
    return folders[3] if len(folders) > 3 and folders[2].name == "sessions" else folders[0]


def logs_under(folder: Path) -> list[Path]:
    found = []
    for parent, folders, names in os.walk(session_root(folder)):
        folders[:] = sorted(set(folders) - {"node_modules", ".git"})
        found += logs_in(Path(parent), sorted(names))
        for name in sorted(filter(_EXPORT_NAME.fullmatch, names)):
            found += _logs_in_found_archive(Path(parent, name))
    return found


def _logs_in_archive(archive: Path) -> list[Path]:
    """The exported session comes first, and then its subagents."""
    dsh = format_named(DSH)
    logs = [log for place in member_folders(archive).items() for log in dsh.logs_in(*place)]
    if not logs:
        raise FoldEngineError(note("zip-holds-no-log", path=archive))
    return logs


def _logs_in_found_archive(archive: Path) -> list[Path]:
    try:
        return _logs_in_archive(archive)
    except FoldEngineError as error:
        _logger.warning("%s", error)
        return []


def _searched(folder: Path) -> list[Path]:
    """A store that we cannot read must not pass for an empty one."""
    logs = logs_under(folder)
    for store in (place / name for place in (folder, folder / "sessions") for name in _STORE_NAMES):
        if store.is_file():
            if not logs:
                raise FoldEngineError(note("sqlite-store", path=store))
            _logger.warning("%s", note("sqlite-store", path=store))
    return logs


def logs_in(folder: Path, names: Sequence[str] | None = None) -> list[Path]:
    """Those that lie directly in a folder."""
    names = sorted(entry.name for entry in folder.iterdir()) if names is None else names
    return [log for agent in AGENTS for log in format_named(agent).logs_in(folder, names)]


def session_root(folder: Path) -> Path:
    for agent in AGENTS:
        if (root := format_named(agent).session_root(folder)) != folder:
            return root
    return folder


def current_log(path: Path) -> Path:
    """The log that has taken this one's place, if any."""
    with suppress(OSError):
        dsh = format_named(DSH)
        if dsh.logs_in(path.parent, [path.name]):
            names = [entry.name for entry in path.parent.iterdir()]
            return next(iter(dsh.logs_in(path.parent, names)), path)
    return path


def find_logs(*names: str | Path | None) -> list[Path]:
    """The logs that PATH arguments mean, each once. With none, those of the DSH home."""
    logs: dict[Path, Path] = {}
    for name in [name for name in names if name] or [_existing_home()]:
        path = Path(name).expanduser()
        if name != "latest" and os.path.isdir(path):  # noqa: PTH112
            found = _searched(path)
        else:
            found = _logs_in_archive(path) if is_archive(path) else [find_log(name)]
        for log in found:
            logs.setdefault(log.resolve(), log)
    return list(logs.values())


def find_root(name: str | None) -> Path:
    """The folder, or the one log, that a PATH argument means."""
    folder = Path(name).expanduser() if name else _existing_home()
    if name == "latest" or not folder.is_dir():
        return find_log(name or folder)
    _searched(folder)
    return folder


def find_log(name: str | Path) -> Path:
    """The log that a SESSION argument means."""
    if name == "latest":
        return _latest(_existing_home())
    path = Path(name).expanduser()
    if os.path.isdir(path):  # noqa: PTH112  Unlike Path's, it is False for an impossible name.
        logs = logs_in(path) or _searched(path)
        if len(logs) != 1:
            raise FoldEngineError(f"{path}: holds {len(logs)} sessions. Name one; {_LIST_THEM}")
        return logs[0]
    if is_archive(path):
        return _logs_in_archive(path)[0]
    if os.path.exists(container(path)):  # noqa: PTH110
        return path
    return _by_id(str(name))


def read_header(path: Path) -> Header | None:
    try:
        with open_log(path) as log:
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


def logs_of_project(home: Path, project: Path) -> list[Path]:
    """The sessions that were started in a folder."""
    cwds = {log: header.cwd for log in logs_under(home) if (header := read_header(log))}
    return [
        log
        for log, cwd in cwds.items()
        if cwd and os.path.realpath(cwd) == os.path.realpath(project)
    ]


def _siblings(log: Path) -> list[Path]:
    if (archive := container(log)) != log:
        return _logs_in_archive(archive)
    project = log.absolute().parent.parent
    return logs_under(project) if project.name.startswith(("--", "_no-cwd")) else []


def expected_home() -> Path:
    """The DSH home, for work that can go on without one. A mistyped one must not pass unseen."""
    home = dsh_home()
    if not home.is_dir():
        _logger.warning("%s: found no DSH home. Check DSH_HOME.", home)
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
    logs = sorted(_searched(home), key=lambda log: container(log).stat().st_mtime_ns, reverse=True)
    if not logs:
        raise FoldEngineError(f"{home}: holds no sessions yet. Try `fold-engine demo`.")
    # A subagent at work is not the session that its user means.
    own = (log for log in logs if not ((header := read_header(log)) and header.subagent))
    return next(own, logs[0])


def _by_id(prefix: str) -> Path:
    home = dsh_home()
    ids = {log: session_id(log) for log in _searched(home)}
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
