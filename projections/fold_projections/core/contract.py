"""The contract that every projection keeps, built in or not."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from attrs import frozen

from fold_projections.core.events import Event, Header
from fold_projections.core.nodes import Surface

State = TypeVar("State")
View = TypeVar("View")


@frozen(kw_only=True, eq=False)
class Projection(Generic[State, View]):
    """A pure fold over a session's events.

    `apply` never changes its arguments, and returns `state` itself when nothing changed. `view`
    also gets the current surface, so that no projection has to keep a copy of it.

    `reads` names event classes, subclasses included, or logged types such as `"todo/write"`.
    `state` is the type that checkpoints are read back as. Raise `version` whenever the same log
    would fold to a different state. `settings` is handed to `init`.
    """

    name: str
    version: int
    state: type[State]
    reads: tuple[type[Event] | str, ...]
    init: Callable[[Header, Any], State]
    apply: Callable[[State, Event], State]
    view: Callable[[State, Surface], View]
    settings: Any = None

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.reads, tuple | list) or not all(
            isinstance(read, str | type) for read in self.reads
        ):
            raise TypeError("reads must be a tuple of event classes or names, as in (ToolResult,)")

    def subscribes(self, kind: type[Event], logged_type: str) -> bool:
        return any(
            read == logged_type if isinstance(read, str) else issubclass(kind, read)
            for read in self.reads
        )


AnyProjection = Projection[Any, Any]
