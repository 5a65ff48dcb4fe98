"""Each billed call as a row, with what it missed of the prompt cache and why.

The rows are as many as the calls, so they leave the reducer: `step` hands each one out.
"""

from typing import Literal

from attrs import evolve

from fold_projections.billing import BILLING_EVENTS, Call, settle
from fold_projections.core.events import Answer, EndSeed, Event, Header, Message, Rollback
from fold_projections.core.replaces import ReplaceKind, replace_kind
from fold_projections.core.values import record

Cause = ReplaceKind | Literal["changed prompt or tools", "model switch", "long pause", "unknown"]

CHARGE_EVENTS = (*BILLING_EVENTS, Message, Rollback)

_SMALLEST_MISS_TOKENS = 512  # Providers cache whole blocks, so a little is always read again.


@record
class Charge:
    """`missed` tokens had been sent before, and were paid for in full again after `pause_ms`."""

    call: Call
    missed: int = 0
    change: Cause | None = None
    pause_ms: int = 0

    def cause(self, cache_lifetime_ms: int) -> Cause:
        return self.change or ("long pause" if self.pause_ms >= cache_lifetime_ms else "unknown")


@record
class Previous:
    time: int
    model: str
    prompt: int
    digest: int


@record
class Charging:
    """A fork's own calls start at `own_from`, which a later marker may move. None: not yet."""

    own_from: int | None
    streaming: Call | None = None
    previous: Previous | None = None
    change: Cause | None = None  # What has altered the context since the previous request.


def start(header: Header) -> Charging:
    return Charging(header.inherited)


def step(state: Charging, event: Event) -> tuple[Charging, Charge | None]:
    if isinstance(event, EndSeed) and event.inherited:
        return Charging(event.seq), None
    if state.own_from is None or event.seq < state.own_from:
        return state, None
    if isinstance(event, Message | Rollback) and not isinstance(event, Answer):
        change = _change(event)
        is_news = change and state.change not in (change, "compaction")
        return evolve(state, change=change) if is_news else state, None
    call, streaming = settle(state.streaming, event)
    if call and call.usage and isinstance(event, Answer):
        now = Previous(call.time, call.model, call.usage.prompt, event.surface.route.digest)
        return Charging(state.own_from, streaming, now), _requested(state, call, now)
    state = state if streaming is state.streaming else evolve(state, streaming=streaming)
    return state, Charge(call) if call else None


def _change(event: Message | Rollback) -> Cause | None:
    kind = "rewind" if isinstance(event, Rollback) else replace_kind(event)
    return "changed prompt or tools" if kind == "system-prompt" else kind


def _requested(state: Charging, call: Call, now: Previous) -> Charge:
    before = state.previous
    missed = min(before.prompt, now.prompt) - call.usage.cache_read if before and call.usage else 0
    if before is None or missed < _SMALLEST_MISS_TOKENS:
        return Charge(call)
    change = state.change
    if before.model != now.model:
        change = "model switch"
    elif before.digest != now.digest:
        change = "changed prompt or tools"
    return Charge(call, missed, change, now.time - before.time)
