"""Keeping every served session's verdict fresh, without chasing a log that is being written."""

from collections.abc import Sequence
from contextlib import suppress

from anyio import to_process

from fold_engine.clock import now_ms
from fold_engine.dashboard.followed import Followed, Signal
from fold_engine.formats import in_their_places
from fold_engine.formats.archive import container

_QUIET_MS = 20_000
_WATCHED_QUIET_MS = 1000  # For a small log that somebody looks at.
_BYTES_PER_MS = 500  # An audit is several times faster, so it takes only a share of a core.


async def audit_quiet(sessions: Sequence[Followed], changed: Signal) -> bool:
    """Returns whether any was audited."""
    audited = False
    for session in sessions:
        with suppress(Exception):  # One bad log must never stop the others.
            if session.is_audit_stale and _is_quiet(session):
                await session.run_audit()
                session.changed.send()
                changed.send()
                audited = True
    return audited


async def judge_places(sessions: Sequence[Followed], changed: Signal) -> None:
    """Adds what the files around each log do to it."""
    audits = {session: session.audit for session in sessions if session.audit}
    reports = await to_process.run_sync(
        in_their_places, [audit.report for audit in audits.values()], cancellable=True
    )
    for (session, audit), report in zip(audits.items(), reports, strict=True):
        if session.audit is audit and session.verdict != report:
            session.verdict = report
            session.changed.send()
            changed.send()


def _is_quiet(session: Followed) -> bool:
    status, needed = container(session.path).stat(), _QUIET_MS
    if session.replay or session.listed.error:
        needed = min(needed, _WATCHED_QUIET_MS + status.st_size // _BYTES_PER_MS)
    return not session.audit or abs(now_ms() - status.st_mtime * 1000) > needed
