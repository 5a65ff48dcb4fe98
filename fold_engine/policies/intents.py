"""What a decider asks for. `records.py` turns these into events."""

from typing import Literal

from attrs import frozen

from projections.core.events import Usage
from projections.core.nodes import Node


@frozen
class Shorten:
    """Put a stub in a result's place: a short one, or the long one of a fold on arrival."""

    node: Node
    kind: Literal["folded", "shortened"] = "folded"


@frozen
class Restore:
    """Give a result the content that was logged at seq `source`."""

    node: Node
    source: int


@frozen
class Prune:
    """Cut a result's middle as the host does. Only the simulator plays the host."""

    node: Node


@frozen
class Cut:
    """Replace a span with one message, as a compaction."""

    span: tuple[Node, ...]
    kind: Literal["truncate", "handoff"]
    text: str
    provider: str = "fold-engine"
    model: str = "none"
    usage: Usage | None = None


@frozen
class Rewind:
    """Replace `span`, which ends the surface, with copies of `nodes`."""

    span: tuple[Node, ...]
    nodes: tuple[Node, ...]


Intent = Shorten | Restore | Prune | Cut | Rewind
