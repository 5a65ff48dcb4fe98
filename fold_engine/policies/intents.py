"""What a decider asks for. `plan.py` turns these into edits."""

from typing import Literal

from attrs import frozen

from fold_engine.formats.edits import Cut, Restore, Rewind
from fold_projections.core.nodes import Node

__all__ = ["Cut", "Intent", "Restore", "Rewind", "Shorten"]


@frozen
class Shorten:
    """Put a stub in a result's place: a short one, or the long one of a fold on arrival."""

    node: Node
    kind: Literal["folded", "shortened"] = "folded"


Intent = Shorten | Restore | Cut | Rewind
