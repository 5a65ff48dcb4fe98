"""Why a session will not open: a strict reading of every byte, by the rules of its own host."""

from contextlib import closing
from pathlib import Path

from fold_engine.agents import DSH
from fold_engine.audit.homes import with_home_findings
from fold_engine.audit.log_check import validate, validate_log
from fold_engine.audit.validator import Validator
from fold_engine.formats import format_named, format_of
from fold_engine.formats.findings import Report
from fold_engine.formats.logfile import LogFile

__all__ = ["Validator", "audit_log", "validate", "validate_log", "with_home_findings"]


def audit_log(path: Path) -> Report:
    """Of the log alone, wherever it lies, and whichever agent wrote it."""
    with closing(LogFile(path)) as file:
        if (own := format_of(file)) is not format_named(DSH):
            return own.read(file, salvage=True).audit()
    return validate_log(path)[0]
