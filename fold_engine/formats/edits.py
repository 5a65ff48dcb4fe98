"""Changes to a context, ready for a format to spell."""

from typing import Literal

from attrs import frozen

from fold_projections.core.events import Usage
from fold_projections.core.nodes import Node


@frozen
class Stub:
    """Give a result this text."""

    node: Node
    text: str


@frozen
class Restore:
    """Give a result the content that was logged at seq `source`."""

    node: Node
    source: int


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


Edit = Stub | Restore | Cut | Rewind
