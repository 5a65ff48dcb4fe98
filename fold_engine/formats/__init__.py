"""Agents' logs: the one way to open one, whichever format it has."""

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import cast

from fold_engine.agents import AGENTS, DSH
from fold_engine.errors import FoldEngineError, Refused
from fold_engine.formats.contract import Format, Log
from fold_engine.formats.logfile import LogFile
from fold_engine.wording import note

HISTORY_ENDING = ".usage"
SQLITE_MAGIC = b"SQLite format 3\0"


@cache
def format_named(agent: str) -> Format:
    """A format is imported only once it is asked."""
    return cast(Format, import_module(f"{__name__}.{AGENTS[agent]}.format"))


def open_log(path: Path, *, salvage: bool = False) -> Log:
    """With `salvage`, a log that reads on past damage."""
    file = LogFile(path)
    try:
        if path.name.endswith(HISTORY_ENDING):
            from fold_engine.formats.usage_history import HistoryLog

            return HistoryLog(file)
        return format_of(file).read(file, salvage=salvage)
    except BaseException:
        file.close()
        raise


def name_of(agent: str) -> str:
    return format_named(agent).NAME if agent in AGENTS else agent


def format_of(file: LogFile) -> Format:
    """DSH's says what is wrong with a file that nobody knows, since it may be a damaged one."""
    file.stream.seek(0)
    if file.stream.read(len(SQLITE_MAGIC)) == SQLITE_MAGIC:
        raise FoldEngineError(note("sqlite-store", path=file.path))
    return format_named(agent_of(file) or DSH)


def agent_of(file: LogFile) -> str | None:
    return next((agent for agent in AGENTS if format_named(agent).recognises(file)), None)


def require_dsh(path: Path, agent: str) -> None:
    if agent != DSH:
        raise Refused(note("other-agent", path=path, agent=name_of(agent)))
