"""Claude Code as a `Format`."""

from collections.abc import Sequence
from pathlib import Path

from fold_engine.formats.claude_code.names import LOG_NAME, own_folder
from fold_engine.formats.contract import HostRules, Log
from fold_engine.formats.jsonl.rows import first_record
from fold_engine.formats.logfile import LogFile

NAME = "Claude Code"
HOME_VARIABLE = "CLAUDE_CONFIG_DIR"
USUAL_HOMES = ("~/.claude", "~/.config/claude")
PROGRAM, RESUMING = "claude", "--resume"
RULES = HostRules(ratio=1, headroom_tokens=33_000, keep_ratio=0, summary_tokens=4000)

_OWN_FIELDS = ("sessionId", "leafUuid", "isSnapshotUpdate")


def session_roots(folder: Path, is_home: bool) -> list[Path]:
    """A home also holds plugins, and a history of prompts."""
    is_home = is_home or (folder.name == ".claude" and (folder / "projects").is_dir())
    return [folder / "projects"] if is_home else []


def logs_in(folder: Path, names: Sequence[str]) -> list[Path]:
    if "projects" not in folder.parts[-6:-1]:
        return []
    return [folder / name for name in names if LOG_NAME.fullmatch(name)]


def relatives(log: Path) -> list[Path]:
    """Version 2.0 put subagents beside their parent, and later ones in a folder of its name."""
    project = next((folder for folder in log.parents[:5] if folder.parent.name == "projects"), None)
    return [project or own_folder(log)]


def name_given_to(log: str, session: str) -> None:
    return None


def recognises(file: LogFile) -> bool:
    return bool(LOG_NAME.fullmatch(file.path.name)) or any(
        name in first_record(file) for name in _OWN_FIELDS
    )


def read(file: LogFile, *, salvage: bool) -> Log:
    from fold_engine.formats.claude_code.log import ClaudeLog

    return ClaudeLog(file).salvaging() if salvage else ClaudeLog(file)
