"""Writing all of a session's spill files, and deleting those that nobody needs."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from attrs import frozen

from fold_engine.errors import FoldEngineError, Refused
from fold_engine.formats import open_log
from fold_engine.formats.archive import container
from fold_engine.formats.discovery import session_id
from fold_engine.formats.homes import ONLY_DSH, dsh_home, home_of
from fold_engine.formats.walk import logs_under
from fold_engine.runtime.replay import placing_faults, replay_log, source_of
from fold_engine.runtime.runner import Runner
from fold_engine.settings import Settings
from fold_engine.spill_files import SpillFolder, folder_name, home_folder, write_spills
from fold_engine.text import plural, size_text
from fold_engine.wording import note
from fold_projections.caption import CAPTION
from fold_projections.core.events import ToolResult
from fold_projections.core.replaces import OUR_STUBS

_FOLDER_NAME = re.compile(r"session-[0-9a-f]{12}")
_DAY_MS = 86_400_000
_SHALLOWEST_ROOT_PARTS = 3


@frozen
class Stale:
    path: str
    bytes: int
    reason: str


def stale_folders(
    settings: Settings,
    home: Path,
    now: int,
    *,
    older_than_days: float | None = None,
    everything: bool = False,
) -> list[Stale]:
    """Never a link, a name that is not ours, or the folder of a running session."""
    root = home_folder(settings, home)
    _require_safe(root, home)
    logs = {folder_name(session_id(log)): log for log in logs_under(home, ONLY_DSH)}
    if not logs:
        raise Refused(note("spill-home-empty", home=home))
    stale = []
    for folder in sorted(root.iterdir() if root.is_dir() else ()):
        if folder.is_symlink() or not folder.is_dir() or not _FOLDER_NAME.fullmatch(folder.name):
            continue
        log = logs.get(folder.name)
        age_days = (now - folder.stat().st_mtime * 1000) / _DAY_MS
        is_old = older_than_days is not None and age_days > older_than_days
        if log is None or ((everything or is_old) and not _is_running(log, now)):
            size = sum(file.lstat().st_size for file in folder.iterdir())
            stale.append(
                Stale(str(folder), size, "orphaned" if log is None else "old" if is_old else "idle")
            )
    return stale


def remove(folders: list[Stale]) -> None:
    for folder in folders:
        shutil.rmtree(folder.path)


def receipt(folders: list[Stale], applied: bool) -> str:
    lines = [f"{folder.path}  {size_text(folder.bytes)}  {folder.reason}" for folder in folders]
    total = f"{plural(len(folders), 'folder')}, {size_text(sum(f.bytes for f in folders))}"
    return "\n".join([*lines, f"Deleted {total}." if applied else f"--apply would delete {total}."])


def spill_long_results(path: Path, settings: Settings) -> Iterator[str]:
    """Writes every original over the fold threshold, and yields each file's name."""
    with open_log(path) as log, placing_faults(path):
        folder = SpillFolder.of(settings, home_of(path), log.header.id)
        fold = Runner(log.header)
        for event in fold.walk(log.scan(fold.wants)):
            if not isinstance(event, ToolResult) or event.replaces or event.copy:
                continue
            node = next(reversed(fold.surface.nodes))
            if node.chars > settings.fold.threshold_chars:
                name = folder.file(node.seq, node.tool)
                write_spills({name: event.body.text})
                yield name


def respill(path: Path, settings: Settings) -> None:
    """Writes again the file that each of our stubs names."""
    with open_log(path) as log:
        folder = SpillFolder.of(settings, home_of(path), log.header.id)
    if folder.path.is_dir():
        replay = replay_log(path, (), cache=False)
        stubs = [n for n in replay.surface.nodes if n.rewrite and n.rewrite.kind in OUR_STUBS]
        found = source_of(replay).messages(node.origin for node in stubs)
        write_spills({folder.file(n.origin, n.tool): found[n.origin].body.text for n in stubs})


def _require_safe(folder: Path, home: Path) -> None:
    homes = {Path.home(), *(dsh / part for dsh in (home, dsh_home()) for part in ("", "sessions"))}
    for place in (folder.parent.resolve(), folder.resolve()):
        if len(place.parts) < _SHALLOWEST_ROOT_PARTS or place in {path.resolve() for path in homes}:
            raise Refused(note("spill-place-unsafe", place=place))


def _is_running(log: Path, now: int) -> bool:
    if now - container(log).stat().st_mtime * 1000 < _DAY_MS:
        return True
    try:
        return replay_log(log, [CAPTION]).view(CAPTION).running
    except FoldEngineError:
        return True
