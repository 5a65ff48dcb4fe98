"""Planning against a log file, and writing the plan if no host has the session open."""

import os
from pathlib import Path

from attrs import frozen

from fold_engine.actions.session import Session
from fold_engine.analysis.audit import validate_log
from fold_engine.clock import now_ms
from fold_engine.errors import Refused
from fold_engine.logs import writer
from fold_engine.logs.discovery import home_of
from fold_engine.logs.header import NEWEST_FORMAT
from fold_engine.logs.reader import Fingerprint, LogFile, fingerprint
from fold_engine.policies.records import Plan
from fold_engine.policies.situation import Situation, host_threshold
from fold_engine.runtime.replay import Replay, replay_log
from fold_engine.settings import Settings
from fold_engine.spill import SpillFolder, write_spills
from projections.activity import ACTIVITY
from projections.core.nodes import Surface

_RESUME_FIRST = "Resume the session in DSH once, which repairs it, and quit DSH."


@frozen
class ClosedLog:
    """A log as it was read. `obstacle` says why it can be previewed but not written."""

    path: Path
    session: Session
    obstacle: str | None
    _fingerprint: Fingerprint

    def surface_at(self, seq: int) -> Surface:
        return replay_log(self.path, (), seq, cache=False).surface

    def require_writable(self) -> None:
        if self.obstacle:
            raise Refused(self.obstacle)

    def apply(self, plan: Plan) -> None:
        if not plan.records:
            return self.require_writable()
        with writer.host_lock(self.path):
            self.require_writable()
            moved = fingerprint(self.path) != self._fingerprint
            if moved or writer.newer_generation(self.path, NEWEST_FORMAT):
                raise Refused("The log changed while this was planned. Run the command again.")
            write_spills(plan.spills)
            return writer.append(self.path, plan.records)


def open_closed_log(path: Path, settings: Settings) -> ClosedLog:
    """Reads every byte, and trusts no checkpoint."""
    with LogFile(path) as log:
        header, as_read = log.header, fingerprint(path)
    if newer := writer.newer_generation(path, header.format):
        raise Refused(f"{path}: a newer generation lies beside it. Name {newer} instead.")
    if header.format < NEWEST_FORMAT:
        raise Refused(
            f"{path}: only v{NEWEST_FORMAT} logs can be changed, and this is v{header.format}. "
            "Resume it in a current DSH first."
        )
    report, validator = validate_log(path)
    if validator is None or not report.resumable:
        cause = next(finding for finding in report.findings if finding.severity == "error")
        raise Refused(f"{path}: the host would refuse this log ({cause}). See `fold-engine audit`.")
    if any(finding.cut_on_resume for finding in report.findings):
        raise Refused(f"{path}: the log has a torn tail. {_RESUME_FIRST}")
    replay = replay_log(path, [ACTIVITY], validator.next_seq - 1, cache=False)
    situation = situation_of(replay, settings)
    spill = SpillFolder.of(settings, home_of(path), header.id)
    session = Session(header, situation, replay.records, validator, spill)
    return ClosedLog(path, session, _obstacle(path, situation), as_read)


def situation_of(replay: Replay, settings: Settings) -> Situation:
    surface = replay.surface
    return Situation(
        surface, replay.view(ACTIVITY), settings, now_ms(), host_threshold(surface.route)
    )


def _obstacle(path: Path, situation: Situation) -> str | None:
    if situation.activity.turn_open:
        return f"The last turn is still open. Let it end. If DSH was killed: {_RESUME_FIRST}"
    if situation.activity.compaction_open:
        return f"A compaction is still open. Let it end. If DSH was killed: {_RESUME_FIRST}"
    if not os.access(path, os.W_OK):
        return f"{path} is read-only. Change its permissions first."
    return None
