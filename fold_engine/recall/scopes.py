"""What a search covers."""

from pathlib import Path

from fold_engine.errors import FoldEngineError
from fold_engine.formats.archive import container
from fold_engine.formats.discovery import (
    expected_home,
    find_logs,
    logs_of_project,
    logs_under,
    read_header,
)
from fold_engine.recall.extraction import projects_at
from fold_engine.recall.search import Scope
from fold_engine.settings import Settings


def scope_of(name: str | Path | None, settings: Settings) -> Scope:
    """A PATH, or a project's folder. With neither: the DSH home, seen from this folder."""
    if name is None:
        return Scope(logs_under(expected_home()), projects_at(str(Path.cwd())), settings.memory)
    if not (logs := find_logs(name)):
        return project_scope(Path(name).expanduser(), settings)
    cwds = (header.cwd for header in map(read_header, logs) if header)
    return Scope(logs, projects_at(*cwds), settings.memory)


def project_scope(folder: Path, settings: Settings) -> Scope:
    projects = projects_at(str(folder.absolute()), str(folder.resolve()))
    return Scope(logs_of_project(expected_home(), folder), projects, settings.memory)


def one_log(scope: Scope, session: str | None = None) -> Path:
    """The session with this id or prefix, or else the one that was written to last."""
    logs = [log for log in scope.logs if not session or _is_called(log, session)]
    if not logs:
        raise FoldEngineError(
            f"There is no session {session or 'at all'} in what may be searched here."
        )
    return max(logs, key=lambda log: container(log).stat().st_mtime_ns)


def _is_called(log: Path, prefix: str) -> bool:
    header = read_header(log)
    return bool(
        header and header.id.removeprefix("session-").startswith(prefix.removeprefix("session-"))
    )
