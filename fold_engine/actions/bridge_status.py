"""The bridge, seen from outside: whether it will act, and what it has warned of."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from fold_engine.clock import now_ms
from fold_engine.errors import FoldEngineError
from fold_engine.files import read_text
from fold_engine.formats.dsh.header import NEWEST_FORMAT
from fold_engine.formats.dsh.layout import generation
from fold_engine.formats.dsh.patch import BadPatch, our_row, patch_files
from fold_engine.formats.homes import ONLY_DSH, home_of
from fold_engine.formats.walk import logs_under
from fold_engine.places import cache_home
from fold_engine.settings import Settings
from fold_engine.text import digest, local_time, one_line
from fold_engine.wording import Note, note
from fold_projections.core.events import Header
from fold_projections.core.jsontext import loads

_RECENT_MS = 3_600_000
_ABOUT = "[session "


def why_bridge_is_idle(log: Path, header: Header, settings: Settings) -> Note | None:
    if header.format != NEWEST_FORMAT:
        return note("bridge-other-format", found=header.format)
    if not any(map(_holds_our_row, patch_files(home_of(log)))):
        return note("bridge-not-installed")
    return None if settings.live.enabled else note("switched-off", key="live.enabled")


def why_no_idle_cut(log: Path, header: Header, settings: Settings) -> Note | None:
    if why := why_bridge_is_idle(log, header, settings):
        return why
    if settings.live.presets and header.preset not in settings.live.presets:
        return note("preset-not-managed", preset=header.preset)
    return None if settings.truncate.enabled else note("switched-off", key="truncate.enabled")


def warnings_path(home: Path) -> Path:
    """The plugin empties this file whenever DSH starts."""
    return cache_home() / "warnings" / f"{digest(str(home.resolve()))}.json"


def about_session(session: str) -> str:
    """How a warning that concerns one session alone begins."""
    return f"{_ABOUT}{session}] "


def recent_warnings(
    home: Path, within_ms: float = _RECENT_MS, session: str | None = None
) -> list[str]:
    """With a `session`, none that are about another."""
    with suppress(OSError, ValueError, TypeError, LookupError):
        recent = (
            w for w in loads(warnings_path(home).read_bytes()) if now_ms() - w["time"] < within_ms
        )
        own = about_session(session) if session else ""
        texts = ((w["time"], w["text"].removeprefix(own)) for w in recent)
        shown = (pair for pair in texts if not (own and pair[1].startswith(_ABOUT)))
        return [f"{local_time(time)}: {one_line(text)}" for time, text in shown]
    return []


def why_only_recall(home: Path) -> Note | None:
    found = newest_format_in(home)
    return None if found in (None, NEWEST_FORMAT) else note("host-other-format", found=found)


def newest_format_in(home: Path) -> int | None:
    """Which says how new the host is."""
    return max((generation(log.name) or 0 for log in logs_under(home, ONLY_DSH)), default=None)


def _holds_our_row(patch: Path) -> bool:
    with suppress(FoldEngineError, BadPatch):
        return _names_us(read_text(patch) or "")
    return False


@lru_cache(8)  # A live page asks at every event, and YAML is slow.
def _names_us(patch: str) -> bool:
    return our_row(patch) is not None
