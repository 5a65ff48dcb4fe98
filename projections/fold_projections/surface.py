"""The surface: the messages that the model sees, in its order, at the host's prices."""

from functools import reduce

from attrs import evolve, frozen

from fold_projections.core.contract import Projection
from fold_projections.core.events import (
    Answer,
    Counted,
    Event,
    Header,
    ImageOffload,
    Message,
    RequestContext,
    RequestHeader,
    Rollback,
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
    """`gauge` starts from the provider's last count. The rest is the host's heuristic estimate.

    `tokens` sums the nodes alone.
    """

    tokens: int
    tools_tokens: int
    tool_count: int
    total: int
    composition: dict[str, int]
    model: str | None
    window: int | None
    fill: float | None
    nodes: tuple[Node, ...]
    gauge: int
    gauge_fill: float | None


def init(header: Header, settings: None) -> Surface:
    return Surface(Nodes(), dict.fromkeys(CATEGORIES, 0), Route(), 0, {})


def apply(state: Surface, event: Event) -> Surface:
    """Raises `ImpossibleReplace` for an event that names nodes which are not there."""
    if isinstance(event, Message):
        return _place(state, event)
    match event:
        case Counted():
            return _counted(state, event.prompt)
        case TurnStart():
            return Surface(
                state.nodes, state.tokens, state.route, event.turn, state.calls, state.anchor
            )
        case TurnEnd() if state.calls or state.copying:
            return evolve(state, calls={}, copying=False)
        case RequestHeader():
            return _announced(state, event)
        case RequestContext() if event.window != state.route.window:
            return evolve(state, route=evolve(state.route, window=event.window))
        case ImageOffload():
            return _offload(state, event)
        case Rollback():
            return _rolled_back(state, event)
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
        gauge=state.gauge,
        gauge_fill=state.gauge / route.window if route.window else None,
    )


def _place(state: Surface, event: Message) -> Surface:
    seq = event.seq
    category = event.category
    price = event.tokens
    calls, anchor, copying = state.calls, state.anchor, event.copy is not None
    # Built positionally, once for each kind of message: this is the hottest code of a fold.
    if isinstance(event, ToolResult):
        calls, copying = calls.copy(), copying or state.copying
        tool, command = calls.pop(event.call_id, _UNKNOWN_CALL)
        node = Node(
            seq, category, price, state.turn, event.chars, event.preview, event.images,
            0, tool, command, event.error, event.rich,
        )  # fmt: skip
    elif isinstance(event, Answer):
        calls = calls | event.calls
        counted = event.usage.prompt + event.usage.output if event.usage else 0
        if not copying:  # No provider has counted a copy.
            anchor = (max(0, counted - state.total - price), state.route.envelope)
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
        copy = event.copy
        node = evolve(node, turn=copy.turn, rewrite=copy.rewrite, copy_of=copy.seq)

    tokens = state.tokens.copy()
    tokens[category] += price
    if event.replaces is None:
        nodes = state.nodes.append(node)
        return Surface(nodes, tokens, state.route, state.turn, calls, anchor, copying)

    removed = state.nodes.between(*event.replaces)
    for old in removed:
        tokens[old.category] -= old.tokens
    if isinstance(event, ToolResult):
        old, calls = removed[0], state.calls
        rewrite = rewrite_of(old, event)
        node = evolve(node, turn=old.turn, tool=old.tool, command=old.command, rewrite=rewrite)
    nodes = state.nodes.replace(*event.replaces, node)
    route = _after_a_cut(state.route) if event.compaction else state.route
    return Surface(nodes, tokens, route, state.turn, calls, anchor, event.copy is not None)


def _announced(state: Surface, new: RequestHeader) -> Surface:
    old, (excess, envelope) = state.route, state.anchor
    gap, least = old.unlogged_tokens, old.least_unlogged_tokens
    if gap is not None and least is not None and new.digest == old.digest:
        # The log has come out with something that was being sent all along.
        found = new.system_tokens + new.tools_tokens - old.system_tokens - old.tools_tokens
        excess += min(0, gap - found)
        gap, least = max(0, gap - found), max(0, least - found)
    route = Route(
        new.seq, new.provider, new.model, new.max_tokens, new.system_tokens, new.tools_tokens,
        new.tool_count, new.digest, old.window, gap, least, new.digest << 31 ^ new.options_digest,
        new.is_whole,
    )  # fmt: skip
    return evolve(state, route=route, anchor=(excess, envelope))


def _counted(state: Surface, prompt: int) -> Surface:
    r = state.route
    gap = max(0, prompt - state.node_tokens - r.system_tokens - r.tools_tokens)
    least = gap if r.least_unlogged_tokens is None else min(gap, r.least_unlogged_tokens)
    route = Route(
        r.header_seq, r.provider, r.model, r.max_tokens, r.system_tokens, r.tools_tokens,
        r.tool_count, r.digest, r.window, gap, least, r.envelope, r.is_whole,
    )  # fmt: skip
    return Surface(state.nodes, state.tokens, route, state.turn, state.calls, state.anchor)


def _after_a_cut(route: Route) -> Route:
    """The gap grew with the messages that are now gone."""
    return evolve(route, unlogged_tokens=route.least_unlogged_tokens)


def _rolled_back(state: Surface, event: Rollback) -> Surface:
    kept = (*(node for node in state.nodes if node.seq not in event.dropped), *event.restored)
    tokens = {name: sum(n.tokens for n in kept if n.category == name) for name in CATEGORIES}
    return Surface(reduce(Nodes.append, kept, Nodes()), tokens, state.route, state.turn, {})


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
    reads=(
        Message,
        TurnStart,
        TurnEnd,
        RequestHeader,
        RequestContext,
        ImageOffload,
        Counted,
        Rollback,
    ),
    init=init,
    apply=apply,
    view=view,
)
