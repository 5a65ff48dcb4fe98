"""Claude Code as a `Format`."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from fold_engine.formats.contract import HostRules, Log
from fold_engine.formats.jsonl.rows import first_record
from fold_engine.formats.logfile import LogFile
from fold_engine.places import typed_path

AGENT = "claude"
NAME = "Claude Code"
HOME_VARIABLE = "CLAUDE_CONFIG_DIR"
LOG_NAME = re.compile(
    r"(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|agent-[\w-]+)\.jsonl(?:\.zstd?)?"
)

# A log does not give the window. At 200,000 tokens, real sessions compacted near 167,000.
RULES = HostRules(ratio=1, headroom_tokens=33_000, keep_ratio=0, summary_tokens=4000)

_OWN_FIELDS = ("sessionId", "leafUuid", "isSnapshotUpdate")


def home() -> Path:
    if named := os.environ.get(HOME_VARIABLE):
        return typed_path(named)
    usual = [typed_path(name) for name in ("~/.claude", "~/.config/claude")]
    return next((folder for folder in usual if (folder / "projects").is_dir()), usual[0])


def session_roots(folder: Path) -> list[Path]:
    """A home also holds plugins, and a history of prompts."""
    is_home = folder == home() or (folder.name == ".claude" and (folder / "projects").is_dir())
    return [folder / "projects"] if is_home else []


def logs_in(folder: Path, names: Sequence[str]) -> list[Path]:
    if "projects" not in folder.parts[-6:-1]:
        return []
    return [folder / name for name in names if LOG_NAME.fullmatch(name)]


def stem_of(log: Path) -> str:
    return re.sub(r"\.jsonl(?:\.zstd?)?$", "", log.name)


def relatives(log: Path) -> list[Path]:
    """Version 2.0 put subagents beside their parent, and later ones in a folder of its name."""
    project = next((folder for folder in log.parents[:5] if folder.parent.name == "projects"), None)
    return [project or log.with_name(stem_of(log))]


def recognises(file: LogFile) -> bool:
    return bool(LOG_NAME.fullmatch(file.path.name)) or any(
        name in first_record(file) for name in _OWN_FIELDS
    )


def read(file: LogFile, *, salvage: bool) -> Log:
    from fold_engine.formats.claude_code.log import ClaudeLog

    return ClaudeLog(file).salvaging() if salvage else ClaudeLog(file)
