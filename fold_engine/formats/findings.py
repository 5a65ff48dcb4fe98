"""What an audit or a salvage reports, for any format."""

from typing import Literal

from attrs import frozen

from fold_engine.wording import Note, note
from fold_projections.core.nodes import ImpossibleReplace

Severity = Literal["error", "warning", "info"]


@frozen
class Finding:
    """An `error` stops the host that wrote the log, or the newest one.

    `row` counts lines from the header's 1. In a compressed log, `offset` is that of the frame.
    """

    code: str
    severity: Severity
    seq: int | None
    message: Note
    advice: Note
    row: int | None = None
    offset: int | None = None
    plugin: str | None = None
    cut_on_resume: bool = False  # The host drops the log from here on.
    alters_context: bool = False  # A newer host's doing, whose effect we cannot know.


@frozen
class Report:
    """`resumable` is the verdict of the host that wrote the log, and `opens_now` the newest's."""

    path: str
    id: str | None
    format: int | None
    events: int
    resumable: bool | None  # None for another agent's log, and for one that is over our limits.
    opens_now: bool | None
    findings: list[Finding]
    agent: str = "dsh"


@frozen
class SetAside:
    reason: Note
    row: int | None = None
    first_seq: int | None = None
    last_seq: int | None = None
    prompts: int = 0
    answers: int = 0


@frozen
class Salvage:
    """`salvaged`: only repeated or unfinished rows were left out. `partial`: events are missing."""

    status: Literal["intact", "salvaged", "partial"]
    set_aside: list[SetAside]


def impossible(error: ImpossibleReplace) -> Note:
    if error.end is None:
        return note("replace-misses", seq=error.start)
    return note("replace-backwards", start=error.start, end=error.end)
