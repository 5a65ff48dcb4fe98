"""Whether the bridge will get to what is left for it."""

from contextlib import suppress
from pathlib import Path

from fold_engine.errors import FoldEngineError
from fold_engine.files import read_text
from fold_engine.formats.dsh.header import NEWEST_FORMAT
from fold_engine.formats.dsh.patch import BadPatch, our_row, patch_files
from fold_engine.formats.homes import home_of
from fold_engine.settings import Settings
from fold_engine.wording import Note, note
from fold_projections.core.events import Header


def why_unattended(log: Path, header: Header, settings: Settings) -> Note | None:
    if header.format != NEWEST_FORMAT:
        return note("bridge-other-format", found=header.format)
    if not any(map(_holds_our_row, patch_files(home_of(log)))):
        return note("bridge-not-installed")
    return None if settings.live.enabled else note("switched-off", key="live.enabled")


def why_no_idle_cut(log: Path, header: Header, settings: Settings) -> Note | None:
    if why := why_unattended(log, header, settings):
        return why
    if settings.live.presets and header.preset not in settings.live.presets:
        return note("preset-not-managed", preset=header.preset)
    return None if settings.truncate.enabled else note("switched-off", key="truncate.enabled")


def _holds_our_row(patch: Path) -> bool:
    with suppress(FoldEngineError, BadPatch):
        return bool(our_row(read_text(patch) or ""))
    return False
