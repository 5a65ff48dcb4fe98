"""The surface: the messages that the model sees, in its order, at the host's prices."""

from attrs import evolve, frozen

from fold_projections.core.contract import Projection
from fold_projections.core.events import (
    Answer,
    Event,
    Header,
    ImageOffload,
    Message,
    RequestContext,
    RequestHeader,
    ToolResult,
    TurnEnd,
    TurnStart,
)
from fold_projections.core.nodes import (
    CATEGORIES,
    Node,
    Nodes,
    Route,
    Surface,
    composition,
)
from fold_projections.core.replaces import rewrite_of

_UNKNOWN_CALL = (None, None)


@frozen
class SurfaceView:
    """Every figure is the host's heuristic estimate. `tokens` sums the nodes alone."""

    tokens: int
    tools_tokens: int
    tool_count: int
    total: int
    composition: dict[str, int]
    model: str | None
    window: int | None
    fill: float | None
    nodes: tuple[Node, ...]


def init(header: Header, settings: None) -> Surface:
    return Surface(Nodes(), dict.fromkeys(CATEGORIES, 0), Route(), 0, {})


def apply(state: Surface, event: Event) -> Surface:
    """Raises `ImpossibleReplace` for an event that names nodes which are not there."""
    if isinstance(event, Message):
        return _place(state, event)
    match event:
        case TurnStart():
            return Surface(state.nodes, state.tokens, state.route, event.turn, state.calls)
        case TurnEnd() if state.calls:
            return evolve(state, calls={})
        case RequestHeader():
            route = Route(
                event.seq,
                event.provider,
                event.model,
                event.max_tokens,
                event.system_tokens,
                event.tools_tokens,
                event.tool_count,
                event.digest,
                state.route.window,
            )
            return evolve(state, route=route)
        case RequestContext() if event.window != state.route.window:
            return evolve(state, route=evolve(state.route, window=event.window))
        case ImageOffload():
            return _offload(state, event)
    return state


def view(state: Surface, _: Surface) -> SurfaceView:
    route = state.route
    return SurfaceView(
        tokens=state.node_tokens,
        tools_tokens=route.tools_tokens,
        tool_count=route.tool_count,
        total=state.total,
        composition=composition(state.tokens, route),
        model=route.model,
        window=route.window,
        fill=state.total / route.window if route.window else None,
        nodes=tuple(state.nodes),
    )


def _place(state: Surface, event: Message) -> Surface:
    seq = event.seq
    category = event.category
    price = event.tokens
    calls = state.calls
    # Built positionally, once for each kind of message: this is the hottest code of a fold.
    if isinstance(event, ToolResult):
        calls = calls.copy()
        tool, command = calls.pop(event.call_id, _UNKNOWN_CALL)
        node = Node(
            seq, category, price, state.turn, event.chars, event.preview, event.images,
            0, tool, command, event.error, event.rich,
        )  # fmt: skip
    elif isinstance(event, Answer):
        calls = calls | event.calls
        node = Node(
            seq, category, price, state.turn, event.chars, event.preview, event.images,
            len(event.calls),
        )  # fmt: skip
    else:
        node = Node(
            seq, category, price, state.turn, event.chars, event.preview, event.images,
            source=event.source,
        )  # fmt: skip
    if event.copy:
        node = evolve(node, turn=event.copy.turn, rewrite=event.copy.rewrite)

    tokens = state.tokens.copy()
    tokens[category] += price
    if event.replaces is None:
        return Surface(state.nodes.append(node), tokens, state.route, state.turn, calls)

    removed = state.nodes.between(*event.replaces)
    for old in removed:
        tokens[old.category] -= old.tokens
    if isinstance(event, ToolResult):
        old, calls = removed[0], state.calls
        rewrite = rewrite_of(old, event)
        node = evolve(node, turn=old.turn, tool=old.tool, command=old.command, rewrite=rewrite)
    nodes = state.nodes.replace(*event.replaces, node)
    return Surface(nodes, tokens, state.route, state.turn, calls)


def _offload(state: Surface, event: ImageOffload) -> Surface:
    nodes = state.nodes
    for seq, indexes in event.targets.items():
        (node,) = nodes.between(seq, seq)
        nodes = nodes.replace(seq, seq, evolve(node, offloaded=node.offloaded + indexes))
    return evolve(state, nodes=nodes)


SURFACE = Projection(
    name="surface",
    version=1,
    state=Surface,
    reads=(Message, TurnStart, TurnEnd, RequestHeader, RequestContext, ImageOffload),
    init=init,
    apply=apply,
    view=view,
)
