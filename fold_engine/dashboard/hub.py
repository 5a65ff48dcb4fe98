"""Every session under one PATH, kept level with the disk."""

import asyncio
from collections import OrderedDict
from collections.abc import Coroutine, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import watchfiles

from fold_engine.clock import now_ms
from fold_engine.dashboard.followed import Followed, Signal
from fold_engine.dashboard.rows import Saved, load_rows, save_rows
from fold_engine.errors import FoldEngineError
from fold_engine.files import LastGood
from fold_engine.formats.archive import container
from fold_engine.formats.discovery import current_log, logs_in, logs_under, session_root
from fold_engine.prices import PriceTable, load_prices
from fold_engine.prices.file import prices_path
from fold_engine.runtime.follow import DEBOUNCE_MS, STEP_MS, TICK_MS
from fold_engine.runtime.registry import select, standard
from fold_engine.settings import Settings, load_settings
from fold_engine.settings.file import settings_path
from fold_projections.core.contract import AnyProjection

IN_MEMORY = 32  # Beside those that a client is streaming.
QUIET_BEFORE_AUDIT_MS = 20_000

_BACKGROUND_FOLDS = 2
_AUDIT_PAUSE_SECONDS = 2


class Hub:
    """`root` is a folder of sessions, or one log. `extra` names more projections to serve."""

    def __init__(self, root: Path, extra: Sequence[str] = ()) -> None:
        self.extra = select(Settings(), extra) if extra else []
        self.root, self._is_one_log = root.resolve(), not root.is_dir()
        self.settings = LastGood(settings_path(), load_settings, Settings())
        self.prices = LastGood(prices_path(), load_prices, PriceTable())
        self.served()  # Refuses a name that is taken.
        self.changed = Signal()
        self.stopping, self.loaded = asyncio.Event(), asyncio.Event()
        self._in_memory: OrderedDict[Followed, None] = OrderedDict()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._listed_at = self.prices.current()
        saved = load_rows(self.root, self._listed_at)
        self._by_folder = {log.parent: Followed(log, saved.get(str(log))) for log in self._logs()}

    @property
    def sessions(self) -> list[Followed]:
        return sorted(self._by_folder.values(), key=lambda session: -session.row.listed.active_at)

    def find(self, name: str) -> Followed | None:
        """An id is only ever compared. It never becomes part of a path."""
        return next((s for s in self._by_folder.values() if s.row.listed.id == name), None)

    def served(self) -> list[AnyProjection]:
        """The projections whose views clients get."""
        settings = self.settings.current()
        return select(settings, [*standard(settings), *self.extra])

    def start(self) -> None:
        for work in (self._watch(), self._load_then_audit()):
            self.spawn(work)

    async def stop(self) -> None:
        self.stopping.set()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for session in list(self._in_memory):
            await session.release()
        self._save()

    def spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def open(self, session: Followed) -> None:
        """Bring a session into memory, as it now is on disk."""
        before = session.row
        await session.refresh(self.settings.current(), self.served(), self.prices.current())
        self._in_memory[session] = None
        self._in_memory.move_to_end(session)
        if session.row != before:
            self.changed.send()
        for oldest in [other for other in self._in_memory if not other.clients][:-IN_MEMORY]:
            del self._in_memory[oldest]
            self.spawn(oldest.release())

    def _logs(self, under: Path | None = None) -> list[Path]:
        if self._is_one_log:
            return [log] if container(log := current_log(self.root)).exists() else []
        return logs_under(under or self.root)

    async def _watch(self) -> None:
        folder = container(self.root).parent if self._is_one_log else session_root(self.root)
        batches = watchfiles.awatch(
            folder, watch_filter=None, recursive=not self._is_one_log, debounce=DEBOUNCE_MS,
            step=STEP_MS, rust_timeout=TICK_MS, yield_on_timeout=True, stop_event=self.stopping,
            ignore_permission_denied=True,
        )  # fmt: skip
        first = [folder]  # Something may have changed before the watch began.
        async for changes in batches:
            for place in {*first, *self._places(Path(name) for _, name in changes)}:
                self._rescan(place)
            first = []

    def _places(self, paths: Iterable[Path]) -> Iterable[Path]:
        for path in paths:
            if logs_in(path.parent, [path.name]) or path == self.root:
                yield path.parent
            elif path.is_dir() or (not path.exists() and not path.suffix):
                yield path

    def _rescan(self, place: Path) -> None:
        found = {log.parent: log for log in self._logs(place)}
        is_leaf = place in self._by_folder and list(found) == [place]
        for folder in [] if is_leaf else self._by_folder.keys() - found.keys():
            if folder.is_relative_to(place):
                gone = self._by_folder.pop(folder)
                gone.is_deleted = True
                self._in_memory.pop(gone, None)
                gone.changed.send()
                self.changed.send()
        for folder, log in found.items():
            if folder not in self._by_folder:
                self._by_folder[folder] = Followed(log, None)
            session = self._by_folder[folder]
            session.path = log
            is_waiting_its_turn = not (self.loaded.is_set() or is_leaf)
            if not (session.is_current or (is_waiting_its_turn and len(found) > 1)):
                self.spawn(self.open(session))

    async def _load_then_audit(self) -> None:
        waiting = iter([session for session in self.sessions if not session.is_current])

        async def load() -> None:
            for session in waiting:
                await self.open(session)

        await asyncio.gather(*(load() for _ in range(_BACKGROUND_FOLDS)))
        self.loaded.set()
        self._save()
        while True:
            await asyncio.sleep(_AUDIT_PAUSE_SECONDS)
            change = self.changed.next
            if not await self._audit_quiet_sessions():
                await change.wait()

    async def _audit_quiet_sessions(self) -> bool:
        """Returns whether any audit was out of date."""
        stale = [
            s for s in self.sessions if not s.audit or s.audit.fingerprint != s.row.fingerprint
        ]
        audited = False
        for session in stale:
            with suppress(FoldEngineError, OSError):
                quiet_ms = now_ms() - container(session.path).stat().st_mtime * 1000
                if not session.audit or abs(quiet_ms) > QUIET_BEFORE_AUDIT_MS:
                    await session.run_audit()
                    self.changed.send()
                    audited = True
        if audited:
            self._save()
        return bool(stale)

    def _save(self) -> None:
        if self.prices.current() is self._listed_at:
            save_rows(self.root, self._listed_at, (Saved(s.row, s.audit) for s in self.sessions))
