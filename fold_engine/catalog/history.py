"""The usage history: what each session in an agent's home used, for when its log is gone.

Each home has a folder, and each session one file that is only ever replaced whole. Its name says
which session it is, from which log it was made, when it ended and how many tokens it holds. So a
listing is enough to see what is up to date, and two writers can only leave one file too many.
"""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from fold_engine.agents import AGENTS
from fold_engine.catalog.copies import identity
from fold_engine.catalog.entries import Entry
from fold_engine.catalog.queries import with_rows
from fold_engine.errors import FoldEngineError
from fold_engine.files import make_private_folder, read_text, replacing
from fold_engine.formats import HISTORY_ENDING
from fold_engine.formats.discovery import read_header
from fold_engine.formats.homes import home_of, homes_of
from fold_engine.places import history_folder
from fold_engine.runtime.rows import decoded
from fold_engine.settings import load_settings
from fold_engine.text import digest, encodable
from fold_engine.wording import note
from fold_projections.charges import CHARGES
from fold_projections.core.events import Header

_HOME_NOTE = "home.txt"
_KEY_CHARS, _SOURCE_CHARS = 24, 6


def record(entries: Sequence[Entry]) -> None:
    """Those that lie in an agent's home. A history that cannot be written is only warned of."""
    if not _is_kept():
        return
    for agent in AGENTS:
        for home in homes_of(agent):
            inside = tuple(f"{place}{os.sep}" for place in (home.absolute(), home.resolve()))
            own = [
                entry
                for entry in entries
                if entry.summary.calls
                and entry.header.agent == agent
                and os.path.abspath(entry.summary.path).startswith(inside)  # noqa: PTH100
            ]
            try:
                _record(home, own)
            except (OSError, FoldEngineError) as error:
                logging.getLogger("fold_engine").warning(
                    "%s", note("history-unwritten", why=str(error))
                )


def gone(homes: Iterable[Path], present: Iterable[Header], since: float = 0) -> list[Path]:
    """The files of these homes' sessions that are not `present`, and were active `since`."""
    listings = {folder: _listing(folder) for folder in map(_folder_of, homes)}
    if not (any(listings.values()) and _is_kept()):
        return []
    keys, fullest = set(map(_key, present)), dict[str, Path]()
    for folder, listing in listings.items():
        for key in listing.keys() - keys:
            name = max(listing[key], key=_tokens)
            is_fuller = key not in fullest or _tokens(name) > _tokens(fullest[key].name)
            if is_fuller and _number(name, 2) >= since // 1000:
                fullest[key] = folder / name
    return sorted(fullest.values())


def is_gone(entry: Entry) -> bool:
    return entry.summary.path.endswith(HISTORY_ENDING)


def home_of_entry(entry: Entry) -> str:
    """The agent's home that a log lies in, or lay in."""
    if is_gone(entry):
        return read_text(entry.path.with_name(_HOME_NOTE)) or "(unknown)"
    return str(home_of(entry.path))


def by_home(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    homes: dict[str, list[Entry]] = {}
    for entry in entries:
        homes.setdefault(home_of_entry(entry), []).append(entry)
    return dict(sorted(homes.items()))


def sessions() -> Iterator[tuple[Path, Header | None]]:
    for file in sorted(history_folder().glob(f"*/*{HISTORY_ENDING}")):
        yield file, read_header(file)


def forget(ids: Iterable[str]) -> None:
    chosen = set(ids)
    for file, header in sessions():
        if header and header.id in chosen:
            file.unlink(missing_ok=True)


def _record(home: Path, entries: Sequence[Entry]) -> None:
    folder = _folder_of(home)
    listing = _listing(folder) if entries else {}
    outdated = [entry for entry in entries if _is_news(entry, listing.get(_key(entry.header), ()))]
    if outdated and not (folder / _HOME_NOTE).exists():
        with replacing(make_private_folder(folder) / _HOME_NOTE) as file:
            file.write(encodable(str(home.absolute())).encode())
    for entry in with_rows(outdated, CHARGES):
        from fold_engine.formats.usage_history import spelled

        rows = decoded(CHARGES, entry.stored_rows_of(CHARGES))
        charges = (
            row for seq, is_copy, row in rows if seq >= entry.summary.own_from and not is_copy
        )
        with replacing(folder / _name(entry), durable=False) as file:
            file.write(spelled(entry.header, charges))
        for older in listing.get(_key(entry.header), ()):
            (folder / older).unlink(missing_ok=True)


def _is_news(entry: Entry, names: Sequence[str]) -> bool:
    """Neither a stale copy of a log nor a damaged one may take anything away."""
    if not names:
        return True
    name, fullest = _name(entry), max(names, key=_tokens)
    is_same_log = fullest.startswith(name[: _KEY_CHARS + _SOURCE_CHARS + 1])
    is_corrected = is_same_log and not entry.summary.may_be_short
    return name not in names and (is_corrected or _tokens(name) > _tokens(fullest))


def _listing(folder: Path) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    with suppress(FileNotFoundError, NotADirectoryError):
        for name in os.listdir(folder):  # noqa: PTH208
            if name.endswith(HISTORY_ENDING):
                found.setdefault(name[:_KEY_CHARS], []).append(name)
    return found


def _folder_of(home: Path) -> Path:
    return history_folder() / digest(str(home.resolve()), 12)


def _key(header: Header) -> str:
    return digest("/".join(filter(None, identity(header))), _KEY_CHARS)


def _name(entry: Entry) -> str:
    summary = entry.summary
    source, size = digest(summary.path, _SOURCE_CHARS), summary.billed_tokens + summary.calls
    ended = max(0, summary.last_time) // 1000
    return f"{_key(summary.header)}-{source}-{ended}-{size}{HISTORY_ENDING}"


def _tokens(name: str) -> int:
    return _number(name, 3)


def _number(name: str, place: int) -> int:
    digits = "".join(name.removesuffix(HISTORY_ENDING).split("-")[place : place + 1])
    return int(digits) if digits.isdecimal() else 0


def _is_kept() -> bool:
    with suppress(FoldEngineError):
        return load_settings().logs.keep_history
    return False
