"""A row for each place where a secret is recognised. The value itself stays in the log."""

from fold_projections.core.contract import Projection
from fold_projections.core.events import Event, Message
from fold_projections.core.values import record
from fold_projections.secrets import find_secrets


@record
class Place:
    """In the readable text of the message with this seq."""

    seq: int
    start: int
    end: int


def emit(state: None, event: Event) -> list[Place]:
    assert isinstance(event, Message)
    return [Place(event.seq, s.start, s.end) for s in find_secrets(event.body.readable)]


SECRET_PLACES: Projection[None, None] = Projection(
    name="secret_places", reads=(Message,), emit=emit, row=Place
)
