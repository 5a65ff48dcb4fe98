"""The logs that can hold recent calls, found without opening any."""

from contextlib import suppress
from pathlib import Path

from fold_engine.formats.archive import container
from fold_engine.formats.discovery import logs_at_home
from fold_engine.formats.homes import Agents, NoHome


def written_since(moment_ms: float, agents: Agents) -> list[Path]:
    with suppress(NoHome):
        return [log for log in logs_at_home(agents) if _written_at(log) >= moment_ms]
    return []


def _written_at(log: Path) -> float:
    with suppress(OSError):
        return container(log).stat().st_mtime * 1000
    return 0
