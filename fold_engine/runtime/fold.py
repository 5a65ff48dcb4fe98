"""Any number of projections folded in one pass, over events from any source."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from attrs import define, frozen

from projections.core.contract import AnyProjection, Projection
from projections.core.events import Event, Header
from projections.core.nodes import ImpossibleReplace, Surface
from projections.surface import SURFACE

State = TypeVar("State")

_assign = object.__setattr__  # Events are frozen to everyone else.


@frozen
class Failure:
    """A projection that raised. `seq` is None if it was in `init` or `view`."""

    projection: str
    seq: int | None
    error: str

    @classmethod
    def of(cls, projection: str, seq: int | None, error: Exception) -> "Failure":
        return cls(projection, seq, f"{type(error).__name__}: {error}")

    def __str__(self) -> str:
        place = "" if self.seq is None else f" at seq {self.seq}"
        return f"projection {self.projection} failed{place}: {self.error}"


class BadSurfaceOp(ValueError):
    def __init__(self, seq: int, cause: ImpossibleReplace) -> None:
        super().__init__(f"this event cannot be applied: {cause}")
        self.seq = seq


@define
class _Slot:
    projection: AnyProjection
    apply: Callable[[Any, Event], Any]
    state: Any


class Fold:
    """The surface and the other projections' states. One that raises drops out alone."""

    def __init__(
        self,
        header: Header,
        projections: Sequence[AnyProjection] = (),
        states: Mapping[str, Any] | None = None,
    ) -> None:
        states = states or {}
        self.surface: Surface = states.get(SURFACE.name) or SURFACE.init(header, None)
        self.failures: list[Failure] = []
        self._slots: dict[str, _Slot] = {}
        self._routes: dict[type, dict[str, tuple[bool, tuple[_Slot, ...]]]] = {}
        for projection in projections:
            name = projection.name
            if name == SURFACE.name:
                continue
            try:
                known = name in states
                state = states[name] if known else projection.init(header, projection.settings)
                self._slots[name] = _Slot(projection, projection.apply, state)
            except Exception as error:
                self.failures.append(Failure.of(name, None, error))

    @property
    def states(self) -> dict[str, Any]:
        return {SURFACE.name: self.surface} | {n: slot.state for n, slot in self._slots.items()}

    def state(self, projection: Projection[State, Any]) -> State:
        """Raises if the projection has failed."""
        if projection.name not in self._slots:
            raise RuntimeError("; ".join(map(str, self.failures)))
        state: State = self._slots[projection.name].state
        return state

    def wants(self, kind: type[Event], logged_type: str) -> bool:
        readers = [SURFACE, *(slot.projection for slot in self._slots.values())]
        return any(reader.subscribes(kind, logged_type) for reader in readers)

    def feed(self, events: Iterable[Event]) -> None:
        surface = self.surface
        routes = self._routes
        apply_surface = SURFACE.apply
        try:
            for event in events:
                _assign(event, "surface", surface)
                try:
                    moves_surface, slots = routes[event.__class__][event.type]
                except KeyError:
                    moves_surface, slots = self._route(event)
                if moves_surface:
                    surface = apply_surface(surface, event)
                for slot in slots:
                    try:
                        slot.state = slot.apply(slot.state, event)
                    except Exception as error:
                        self._drop(slot, event.seq, error)
        except ImpossibleReplace as cause:
            raise BadSurfaceOp(event.seq, cause) from None
        finally:
            self.surface = surface

    def walk(self, events: Iterable[Event]) -> Iterator[Event]:
        """Feed each event, then hand it on."""
        for event in events:
            self.feed((event,))
            yield event

    def _route(self, event: Event) -> tuple[bool, tuple[_Slot, ...]]:
        key = (type(event), event.type)
        slots = tuple(slot for slot in self._slots.values() if slot.projection.subscribes(*key))
        route = (SURFACE.subscribes(*key), slots)
        self._routes.setdefault(type(event), {})[event.type] = route
        return route

    def _drop(self, slot: _Slot, seq: int, error: Exception) -> None:
        self.failures.append(Failure.of(slot.projection.name, seq, error))
        del self._slots[slot.projection.name]
        self._routes.clear()
