"""Which events are model calls that the provider billed."""

from fold_projections.core.events import (
    Answer,
    Attempt,
    CompactionEnd,
    EndSeed,
    Event,
    Summary,
    TurnEnd,
    Usage,
    UsageSample,
)
from fold_projections.core.values import record

BILLING_EVENTS = (Answer, Attempt, UsageSample, Summary, CompactionEnd, TurnEnd, EndSeed)

UNKNOWN_MODEL = "unknown"


@record
class Call:
    seq: int
    time: int
    model: str
    usage: Usage | None


def settle(streaming: Call | None, event: Event) -> tuple[Call | None, Call | None]:
    """The call that `event` finishes, and the call still streaming after it.

    A streamed sample waits for the end of its call, which may repeat it, so it counts once.
    """
    sampled = streaming.usage if streaming else None
    if isinstance(event, Answer):
        if event.copy:
            return None, streaming
        model = event.model or _model(event)
        return Call(event.seq, event.time, model, event.usage or sampled), None
    match event:
        case UsageSample():
            return None, Call(event.seq, event.time, _model(event), event.usage)
        case TurnEnd() | EndSeed():
            return streaming, None
        case Attempt():
            return Call(event.seq, event.time, _model(event), event.usage or sampled), None
        case Summary(called_model=True):
            return Call(event.seq, event.time, event.model or _model(event), event.usage), streaming
        case CompactionEnd(error=str()):
            return Call(event.seq, event.time, _model(event), None), streaming
    return None, streaming


def _model(event: Event) -> str:
    return event.surface.route.model or UNKNOWN_MODEL
