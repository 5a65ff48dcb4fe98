"""Codex as a `Format`."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from fold_engine.formats.contract import HostRules, Log
from fold_engine.formats.jsonl.rows import first_record
from fold_engine.formats.logfile import LogFile
from fold_engine.places import typed_path

AGENT = "codex"
NAME = "Codex"
HOME_VARIABLE = "CODEX_HOME"
ROLLOUT_NAME = re.compile(
    r"rollout-[\d-]{10}T[\d-]{8}-(?P<thread>[^_]+)(?P<revert>_.+?)?\.jsonl(?:\.zst)?"
)

# It compacts at nine tenths of a window, of which a log gives 95%. It keeps prompts, not a tail.
RULES = HostRules(ratio=0.9 / 0.95, headroom_tokens=0, keep_ratio=0, summary_tokens=5000)

_ROOTS = ("sessions", "archived_sessions")


def home() -> Path:
    return typed_path(os.environ.get(HOME_VARIABLE) or "~/.codex")


def session_roots(folder: Path) -> list[Path]:
    """A home also holds worktrees."""
    is_home = folder == home() or (folder.name == ".codex" and (folder / "sessions").is_dir())
    return [folder / name for name in _ROOTS] if is_home else []


def logs_in(folder: Path, names: Sequence[str]) -> list[Path]:
    """While a rollout is being compressed or resumed, it has a plain twin, which wins."""
    rollouts = [
        name for name in names if name.startswith("rollout-") and ROLLOUT_NAME.fullmatch(name)
    ]
    twins = {f"{name}.zst" for name in rollouts}
    return [folder / name for name in rollouts if name not in twins]


def relatives(log: Path) -> list[Path]:
    """A subagent may have started on a later day, or have been archived."""
    root = next((folder for folder in log.parents[:4] if folder.name in _ROOTS), None)
    return [root.with_name(name) for name in _ROOTS] if root else []


def recognises(file: LogFile) -> bool:
    return first_record(file).get("type") == "session_meta" or bool(
        ROLLOUT_NAME.fullmatch(file.path.name)
    )


def read(file: LogFile, *, salvage: bool) -> Log:
    from fold_engine.formats.codex.log import CodexLog

    return CodexLog(file).salvaging() if salvage else CodexLog(file)
