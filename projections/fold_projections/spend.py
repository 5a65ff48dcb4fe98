"""A session's own usage by minute and model, and its largest cache misses.

No price enters the state, so a new price table needs no refold. The minutes are totals and are
never trimmed: they grow by about 70 bytes for each minute in which the model was called.
"""

from sys import maxsize
from typing import Literal

from attrs import evolve, frozen

from fold_projections.billing import BILLING_EVENTS, Call, settle
from fold_projections.core.containers import Recent
from fold_projections.core.contract import Projection
from fold_projections.core.events import Answer, EndSeed, Event, Header, Message, Usage
from fold_projections.core.nodes import Surface
from fold_projections.core.replaces import ReplaceKind, replace_kind
from fold_projections.core.values import record
from fold_projections.usage import NOTHING, Tally

Cause = ReplaceKind | Literal["changed prompt or tools", "model switch", "long pause", "unknown"]

LONG_PAUSE_MS = 60 * 60_000

_MISSES = 20
_SMALLEST_MISS_TOKENS = 512  # Providers cache whole blocks, so a little is always read again.


@record
class Minute:
    time: int
    model: str
    tally: Tally


@record
class Miss:
    """`tokens` that the previous request had already sent were paid for in full again."""

    seq: int
    time: int
    model: str
    tokens: int
    cause: Cause


@record
class Previous:
    time: int
    model: str
    prompt: int
    digest: int


@record
class Spend:
    own_from: int | None
    minutes: Recent[Minute]
    minute: Minute | None = None
    misses: tuple[Miss, ...] = ()
    streaming: Call | None = None
    previous: Previous | None = None
    change: Cause | None = None  # What has altered the context since the previous request.


@frozen
class SpendView:
    minutes: tuple[Minute, ...]
    misses: tuple[Miss, ...]


def init(header: Header, settings: None) -> Spend:
    return Spend(header.inherited, Recent())


def apply(state: Spend, event: Event) -> Spend:
    if isinstance(event, EndSeed) and event.inherited:
        return Spend(event.seq, Recent())
    if state.own_from is None or event.seq < state.own_from:
        return state
    if isinstance(event, Message) and not isinstance(event, Answer):
        change = _change(event)
        is_news = change and state.change not in (change, "compaction")
        return evolve(state, change=change) if is_news else state
    finished, streaming = settle(state.streaming, event)
    if finished:
        state = _charge(state, finished)
        if finished.usage and isinstance(event, Answer):
            state = _requested(state, finished, finished.usage, event.surface.route.digest)
    return state if streaming is state.streaming else evolve(state, streaming=streaming)


def view(state: Spend, surface: Surface) -> SpendView:
    if state.streaming:
        state = _charge(state, state.streaming)
    return SpendView((*state.minutes, *filter(None, [state.minute])), state.misses)


def _change(message: Message) -> Cause | None:
    kind = replace_kind(message)
    return "changed prompt or tools" if kind == "system-prompt" else kind


def _charge(state: Spend, call: Call) -> Spend:
    time = call.time // 60_000 * 60_000
    minutes = state.minutes
    last = state.minute
    if last and (last.time, last.model) != (time, call.model):
        minutes, last = minutes.add(last, maxsize), None
    minute = Minute(time, call.model, (last.tally if last else NOTHING).plus(call.usage))
    return Spend(
        state.own_from, minutes, minute, state.misses, state.streaming, state.previous, state.change
    )


def _requested(state: Spend, call: Call, usage: Usage, digest: int) -> Spend:
    now = Previous(call.time, call.model, usage.prompt, digest)
    misses = state.misses
    if before := state.previous:
        tokens = min(before.prompt, usage.prompt) - usage.cache_read
        if tokens >= _SMALLEST_MISS_TOKENS:
            miss = Miss(call.seq, call.time, call.model, tokens, _cause(before, now, state.change))
            misses = tuple(sorted((*misses, miss), key=lambda miss: -miss.tokens)[:_MISSES])
    return Spend(state.own_from, state.minutes, state.minute, misses, state.streaming, now)


def _cause(before: Previous, now: Previous, change: Cause | None) -> Cause:
    if before.model != now.model:
        return "model switch"
    if before.digest != now.digest:
        return "changed prompt or tools"
    return change or ("long pause" if now.time - before.time >= LONG_PAUSE_MS else "unknown")


SPEND = Projection(
    name="spend",
    version=1,
    state=Spend,
    reads=(*BILLING_EVENTS, Message),
    init=init,
    apply=apply,
    view=view,
)
