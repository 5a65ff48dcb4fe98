"""What an audit reports."""

from typing import Literal

from attrs import frozen

Severity = Literal["error", "warning", "info"]

_SALVAGE = "`fold-engine replay --salvage` shows what can still be read."
_BACKUP = f"Restore the log from a backup. {_SALVAGE}"
_CULPRIT = f"Update or remove the plugin that wrote this, and restore a backup. {_SALVAGE}"

ADVICE = {
    "torn-tail": "If the host refuses the log, cut the file at this offset. Keep a copy first.",
    "bad-frame": _BACKUP,
    "bad-header": "Restore the log from a backup, and do not repack or edit it.",
    "unknown-version": "Open it with the DSH that wrote it, and upgrade fold-engine.",
    "seq-gap": _BACKUP,
    "seq-overlap": f"Open a session in only one DSH at a time. {_SALVAGE}",
    "bad-event": _CULPRIT,
    "unknown-event": "Upgrade DSH, or have the plugin mark its events `ignorable`.",
    "lifecycle": _CULPRIT,
    "bad-replace": _CULPRIT,
    "split-tool-pair": "Fork the session before this point, and update the plugin that cut it.",
    "shadow-price": "Only the host's token gauge is off; `fold-engine replay` has the true figure.",
    "lone-surrogate": "If the provider answers 400, fold, compact or truncate that message away.",
}


@frozen
class Finding:
    """The host refuses a log exactly if it has an `error`.

    `row` counts lines from the header's 1. In a compressed log, `offset` is that of the frame.
    """

    code: str
    severity: Severity
    seq: int | None
    message: str
    advice: str
    row: int | None = None
    offset: int | None = None
    plugin: str | None = None
    cut_on_resume: bool = False  # The host drops the log from here on.

    def __str__(self) -> str:
        return self.message if self.seq is None else f"seq {self.seq}: {self.message}"


class Fault(Exception):
    """A broken rule, before it is given a place. Hosts enforce it from format `since` on."""

    def __init__(self, code: str, problem: str, *, since: int = 0, seq: int | None = None) -> None:
        super().__init__(problem)
        self.code, self.since, self.seq = code, since, seq


NEVER = 99  # A `since` for what no host refuses.
