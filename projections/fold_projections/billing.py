"""Which events are model calls that the provider billed."""

from fold_projections.core.events import (
    Answer,
    Attempt,
    CompactionEnd,
    EndSeed,
    Event,
    SideCall,
    Summary,
    TurnEnd,
    Usage,
    UsageSample,
)
from fold_projections.core.values import record

BILLING_EVENTS = (Answer, Attempt, SideCall, UsageSample, Summary, CompactionEnd, TurnEnd, EndSeed)

UNKNOWN_MODEL = "unknown"


@record
class Call:
    """Calls with the same `key` are one, in whichever files they stand."""

    seq: int
    time: int
    model: str
    usage: Usage | None
    provider: str | None
    key: str | None = None


def settle(streaming: Call | None, event: Event) -> tuple[Call | None, Call | None]:
    """The call that `event` finishes, and the call still streaming after it.

    A streamed sample waits for the end of its call, which may repeat it, so it counts once.
    """
    sampled = streaming.usage if streaming else None
    if isinstance(event, Answer):
        if event.copy:
            return None, streaming
        return _call(event, event.usage or sampled, event.model, key=event.call_key), None
    match event:
        case UsageSample():
            return None, _call(event, event.usage)
        case TurnEnd() | EndSeed():
            return streaming, None
        case Attempt():
            return _call(event, event.usage or sampled), None
        case SideCall():
            return _call(event, event.usage, event.model, key=event.call_key), streaming
        case Summary(called_model=True):
            return _call(event, event.usage, event.model, event.provider), streaming
        case CompactionEnd(error=str()):
            return _call(event, None), streaming
    return None, streaming


def _call(
    event: Event,
    usage: Usage | None,
    model: str | None = None,
    provider: str | None = None,
    key: str | None = None,
) -> Call:
    route = event.surface.route
    model = model or route.model or UNKNOWN_MODEL
    return Call(event.seq, event.time, model, usage, provider or route.provider, key)
