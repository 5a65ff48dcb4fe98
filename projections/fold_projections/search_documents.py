"""A row for each message that can be searched, and for each event that hides some."""

from fold_projections.core.contract import Projection
from fold_projections.core.events import Event, Message, Rollback, ToolResult
from fold_projections.core.values import record
from fold_projections.secrets import masked


@record
class Searchable:
    """With no `kind` it has no text of its own. `name` is a compaction's id."""

    seq: int
    time: int
    hides: list[int]
    kind: str | None = None
    tool: str | None = None
    command: str = ""
    name: str | None = None


def emit(state: None, event: Event) -> list[Searchable]:
    assert isinstance(event, Message | Rollback)
    hides = [node.origin for node in event.removed]
    place = (event.seq, event.time, hides)
    if isinstance(event, Rollback) or event.copy or event.category == "system":
        return [Searchable(*place)] if hides else []
    if not isinstance(event, ToolResult):
        return [Searchable(*place, event.category, name=event.compaction if hides else None)]
    tool, command = event.surface.calls.get(event.call_id, (None, ""))
    return [Searchable(*place) if hides else Searchable(*place, "tool", tool, masked(command))]


SEARCH_DOCUMENTS: Projection[None, None] = Projection(
    name="search_documents", reads=(Message, Rollback), emit=emit, row=Searchable
)
