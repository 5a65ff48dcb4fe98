"""A row for each tool call, once its result is in: the outcome and the size, but no text."""

import re
from zlib import crc32

from attrs import evolve

from fold_projections.core.bodies import PREVIEW_CHARS
from fold_projections.core.contract import Projection
from fold_projections.core.events import Event, Header, ToolCall, ToolResult, TurnEnd
from fold_projections.core.values import record
from fold_projections.secrets import MASK, masked
from fold_projections.secrets.values import looks_random
from fold_projections.tools import command_of, has_failed, is_reading

_SHORTEST_SECRET = 8
_WORD = re.compile(rf"[A-Za-z0-9]{{{_SHORTEST_SECRET},}}")
_RUNS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+")


@record
class ToolRun:
    """`command` is masked and cut short. Calls with the same arguments have the same `digest`.

    The fields from `result_seq` on are None for a call that got no result.
    """

    seq: int
    time: int
    turn: int
    step: int
    tool: str
    command: str
    digest: int
    is_read: bool
    result_seq: int | None = None
    duration_ms: int | None = None
    error: bool | None = None
    result_chars: int | None = None
    estimated_tokens: int | None = None
    failed: bool = False  # Also where a command's exit code says so.
    result_digest: int = 0


Waiting = dict[str, ToolRun]  # By call id.


def init(header: Header, settings: None) -> Waiting:
    return {}


def apply(state: Waiting, event: Event) -> Waiting:
    if isinstance(event, ToolCall):
        return state if event.surface.copying else state | {event.call_id: _started(event)}
    if isinstance(event, ToolResult):
        if event.replaces or event.call_id not in state:
            return state
        return {name: run for name, run in state.items() if name != event.call_id}
    return {} if state else state


def emit(state: Waiting, event: Event) -> list[ToolRun]:
    if isinstance(event, TurnEnd):
        return pending(state)
    if not isinstance(event, ToolResult) or event.replaces or event.call_id not in state:
        return []
    run, text = state[event.call_id], event.body.text
    finished = evolve(
        run,
        result_seq=event.seq,
        duration_ms=max(0, event.time - run.time),
        error=event.error,
        result_chars=event.chars,
        estimated_tokens=event.tokens,
        failed=event.error or (not run.is_read and has_failed(text)),
        result_digest=crc32(text.encode(errors="replace")),
    )
    return [finished]


def pending(state: Waiting) -> list[ToolRun]:
    return list(state.values())


def preview_of(arguments: str) -> str:
    """Masked before it is cut, since half a secret is not recognised.

    A secret that was named elsewhere may stand bare here, so any random word is masked too.
    """
    command = masked(command_of(arguments, 4 * PREVIEW_CHARS))
    return _WORD.sub(lambda word: MASK if _is_random(word[0]) else word[0], command)[:PREVIEW_CHARS]


def _is_random(word: str) -> bool:
    """Unlike a name with a number in it, it keeps changing between letters and digits."""
    return looks_random(word, _SHORTEST_SECRET) and len(_RUNS.findall(word)) > len(word) / 3


def _started(call: ToolCall) -> ToolRun:
    digest = crc32(call.arguments.encode(errors="replace"))
    place = (call.seq, call.time, call.turn, call.step)
    return ToolRun(
        *place, call.name, preview_of(call.arguments), digest, is_reading(call.name, call.arguments)
    )


TOOL_CALLS: Projection[Waiting, Waiting] = Projection(
    name="tool_calls",
    state=Waiting,
    reads=(ToolCall, ToolResult, TurnEnd),
    init=init,
    apply=apply,
    emit=emit,
    pending=pending,
    row=ToolRun,
)
