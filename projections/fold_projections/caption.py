"""What a list of sessions shows: the latest title, and when the last turn began or ended."""

from attrs import evolve, frozen

from fold_projections.core.contract import Projection
from fold_projections.core.events import Event, Header, Title, TurnEnd, TurnStart
from fold_projections.core.nodes import Surface


@frozen
class Caption:
    title: str | None
    active_at: int
    running: bool = False


def init(header: Header, settings: None) -> Caption:
    return Caption(None, header.created_at)


def apply(state: Caption, event: Event) -> Caption:
    match event:
        case Title() if event.title != state.title:
            return evolve(state, title=event.title)
        case TurnStart() | TurnEnd():
            return Caption(state.title, event.time, isinstance(event, TurnStart))
    return state


def view(state: Caption, surface: Surface) -> Caption:
    return state


CAPTION = Projection(
    name="caption",
    version=1,
    state=Caption,
    reads=(Title, TurnStart, TurnEnd),
    init=init,
    apply=apply,
    view=view,
)
