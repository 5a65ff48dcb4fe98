"""Why a session will not open: a strict reading of every byte, by the rules of its own host."""

from fold_engine.analysis.audit.file import Report, audit_log, validate_log
from fold_engine.analysis.audit.findings import Finding
from fold_engine.analysis.audit.validator import Validator

__all__ = ["Finding", "Report", "Validator", "audit_log", "validate_log"]
