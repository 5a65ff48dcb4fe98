"""Agents' logs: the one way to open one, whichever format it has."""

from importlib import import_module
from pathlib import Path
from typing import cast

from fold_engine.formats.contract import Format, Log
from fold_engine.formats.findings import Report
from fold_engine.formats.logfile import LogFile

DSH = "dsh"

# Each agent's folder here. A format is imported only once it is asked.
AGENTS = {DSH: "dsh"}


def format_named(agent: str) -> Format:
    return cast(Format, import_module(f"{__name__}.{AGENTS[agent]}.format"))


def open_log(path: Path, *, salvage: bool = False) -> Log:
    """With `salvage`, a log that reads on past damage."""
    file = LogFile(path)
    try:
        return _format_of(file).read(file, salvage=salvage)
    except BaseException:
        file.close()
        raise


def audit_log(path: Path) -> Report:
    file = LogFile(path)
    try:
        return _format_of(file).audit(path)
    finally:
        file.close()


def _format_of(file: LogFile) -> Format:
    """DSH's says what is wrong with a file that nobody knows, since it may be a damaged one."""
    formats = map(format_named, AGENTS)
    return next((known for known in formats if known.recognises(file)), format_named(DSH))
