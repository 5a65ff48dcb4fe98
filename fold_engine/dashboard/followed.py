"""One session that the server follows."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from anyio import to_process

from fold_engine.dashboard.rows import Audit, Row, Saved, folded_row, header_row
from fold_engine.errors import FoldEngineError
from fold_engine.formats import audit_log
from fold_engine.formats.archive import container
from fold_engine.formats.logfile import Fingerprint, fingerprint
from fold_engine.prices import PriceTable
from fold_engine.runtime.codec import to_json
from fold_engine.runtime.registry import select
from fold_engine.runtime.replay import Replay, Replayer, replay_log
from fold_engine.settings import Settings
from fold_projections.core.contract import AnyProjection
from fold_projections.core.jsontext import Json

_LARGE_LOG_BYTES = 4 << 20
_OWN_USE = ("caption", "spend", "activity")


class Signal:
    """Wakes all who wait. Take `next` before reading the state, and no change is missed."""

    def __init__(self) -> None:
        self.next = asyncio.Event()

    def send(self) -> None:
        self.next.set()
        self.next = asyncio.Event()


class Followed:
    def __init__(self, path: Path, saved: Saved | None) -> None:
        self.path = path
        self.row: Row = saved.row if saved else header_row(path)
        self.audit = saved.audit if saved else None
        self.replay: Replay | None = None  # Only while the session is in memory.
        self.changed = Signal()
        self.clients = 0
        self.is_deleted = False
        self._replayer: Replayer | None = None
        self._lock = asyncio.Lock()

    @property
    def is_current(self) -> bool:
        return self.row.fingerprint == self.fingerprint() and self.row.listed.path == str(self.path)

    def fingerprint(self) -> Fingerprint | None:
        with suppress(OSError):
            return fingerprint(self.path)
        return None

    def summary(self) -> Json:
        return {
            **to_json(self.row.listed),
            "cost": to_json(self.row.cost),
            "loading": not self.row.fingerprint,
        }

    def audit_summary(self) -> Json | None:
        if self.audit is None:
            return None
        report = self.audit.report
        stale = self.audit.fingerprint != self.row.fingerprint
        return {
            "opens_now": report.opens_now,
            "resumable": report.resumable,
            "findings": len(report.findings),
            "stale": stale,
        }

    async def refresh(
        self, settings: Settings, served: Sequence[AnyProjection], prices: PriceTable
    ) -> None:
        """Fold what is new. A fault becomes the row's `error`."""
        async with self._lock:
            now = self.fingerprint()
            if now is None or (self.is_current and (self.replay or self.row.listed.error)):
                return
            try:
                if self._replayer is None or self._replayer.path != self.path:
                    if container(self.path).stat().st_size > _LARGE_LOG_BYTES:
                        # In another process, or it would keep the interpreter from everyone else.
                        await to_process.run_sync(
                            _checkpoint, self.path, settings, cancellable=True
                        )
                    self._replayer = Replayer(self.path, select(settings, served, _OWN_USE))
                self.replay = await asyncio.to_thread(self._replayer.advance)
                self.row = folded_row(self.replay, now, prices)
            except (FoldEngineError, OSError) as error:
                self.replay, self.row = None, header_row(self.path, now, str(error))
            self.changed.send()

    async def release(self) -> None:
        """Save a checkpoint, and free the memory."""
        async with self._lock:
            replayer, self._replayer, self.replay = self._replayer, None, None
            if replayer:
                with suppress(FoldEngineError):
                    await asyncio.to_thread(replayer.save)

    async def run_audit(self) -> Audit | None:
        now = self.fingerprint()
        if now and not (self.audit and self.audit.fingerprint == now):
            self.audit = Audit(
                await to_process.run_sync(audit_log, self.path, cancellable=True), now
            )
        return self.audit


def _checkpoint(path: Path, settings: Settings) -> None:
    replay_log(path, select(settings, extra=_OWN_USE))
