"""One session's own settings and queued actions: a small JSON file that the user owns."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import cattrs
from attrs import Factory, evolve, frozen

from fold_engine.actions.planning import Request
from fold_engine.clock import now_ms
from fold_engine.errors import FoldEngineError
from fold_engine.files import read_text, replacing, require_format
from fold_engine.locks import locked
from fold_engine.places import data_home
from fold_engine.policies.truncate import MAX_IDLE_HOURS, IdleCut
from fold_engine.runtime.codec import to_json
from fold_engine.settings import Settings
from fold_engine.text import digest, local_time, plural
from fold_engine.wording import note
from fold_projections.activity import Activity
from fold_projections.core.jsontext import dumps, loads

FORMAT = 1


@frozen
class Queued:
    request: Request
    expires_at: int


@frozen
class SessionFile:
    session: str
    idle_cut: IdleCut = Factory(IdleCut)
    queued: tuple[Queued, ...] = ()
    format: int = FORMAT

    def waiting(self, now: int) -> list[Request]:
        return [item.request for item in self.queued if item.expires_at > now]


@frozen
class CutStatus:
    enabled: bool
    hours: float | None
    count: int
    last_cut: int | None
    next_due: int | None

    def __str__(self) -> str:
        switch = f"on, after {self.hours:g} idle hours" if self.enabled and self.hours else "off"
        last = f", the last at {local_time(self.last_cut)}" if self.last_cut else ""
        status = f"The idle cut is {switch}. {plural(self.count, 'cut')} so far{last}."
        if self.next_due and self.next_due <= now_ms():
            status += " The next is due at your next prompt."
        elif self.next_due:
            status += f" The next is due at the first prompt after {local_time(self.next_due)}."
        return status


def load(session: str) -> SessionFile:
    path = _path(session)
    if (text := read_text(path)) is None:
        return SessionFile(session)
    try:
        stored = cattrs.structure(loads(text.encode()), SessionFile)
    except (ValueError, TypeError, cattrs.BaseValidationError):
        raise FoldEngineError(note("session-file-broken", path=path)) from None
    require_format(path, stored.format, FORMAT)
    return stored


def cut_status(session: str, activity: Activity) -> CutStatus:
    switch = load(session).idle_cut
    return CutStatus(
        switch.enabled,
        switch.hours,
        activity.truncations,
        activity.truncated_at,
        switch.due_at(activity),
    )


def switch_idle_cut(session: str, enabled: bool, typed_hours: str | float | None = None) -> None:
    """Without hours, the saved ones stay."""

    def change(stored: SessionFile) -> SessionFile:
        hours = stored.idle_cut.hours if typed_hours is None else _hours(typed_hours)
        if enabled and hours is None:
            raise FoldEngineError(note("idle-hours-missing"))
        return evolve(stored, idle_cut=IdleCut(enabled, hours))

    _update(session, change)


def enqueue(session: str, request: Request, settings: Settings) -> None:
    now = now_ms()

    def change(stored: SessionFile) -> SessionFile:
        others = [q for q in stored.queued if q.expires_at > now and q.request != request]
        return evolve(
            stored, queued=(*others, Queued(request, now + settings.live.queue_minutes * 60_000))
        )

    _update(session, change)


def dequeue(session: str, request: Request) -> None:
    _update(session, lambda s: evolve(s, queued=tuple(q for q in s.queued if q.request != request)))


def drop_queue(session: str) -> None:
    if load(session).queued:
        _update(session, lambda stored: evolve(stored, queued=()))


def drop_cuts(session: str) -> None:
    """One cut answers all that were asked for. A broken file holds none."""
    with suppress(FoldEngineError):
        for item in load(session).queued:
            if item.request.action in ("truncate", "compact"):
                dequeue(session, item.request)


def _hours(typed: str | float) -> float:
    with suppress(ValueError):
        if 0 <= float(typed) <= MAX_IDLE_HOURS:
            return float(typed)
    raise FoldEngineError(note("idle-hours-wrong", most=MAX_IDLE_HOURS, typed=typed))


def _update(session: str, change: Callable[[SessionFile], SessionFile]) -> None:
    path = _path(session)
    with locked(path):
        data = dumps(to_json(change(load(session))))
        with replacing(path) as file:
            file.write(data + b"\n")


def _path(session: str) -> Path:
    return data_home() / "sessions" / f"{digest(session, 24)}.json"
