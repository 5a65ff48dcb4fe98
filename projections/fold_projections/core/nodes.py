"""The values that describe what the model sees. `projections.surface` folds them."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, count, takewhile
from operator import attrgetter
from typing import Literal, get_args

from attrs import field, frozen

from fold_projections.core.containers import CHUNK
from fold_projections.core.values import record

Category = Literal["system", "human", "injected", "summary", "assistant", "tool"]
CATEGORIES: tuple[Category, ...] = get_args(Category)

RewriteKind = Literal["cut", "shortened", "folded", "restored"]


@record
class Rewrite:
    """How a tool result came to stand in for an earlier one.

    `cut` is anyone else's shortening, `shortened` our fold on arrival, `folded` our short stub,
    and `restored` a result that was put back.
    """

    kind: RewriteKind
    origin: int
    origin_chars: int
    origin_tokens: int
    before_us: int  # What stood here before fold-engine first touched it.


@record
class Node:
    """One message on the surface. Its body is in the log, under `seq`."""

    seq: int
    category: Category
    tokens: int
    turn: int
    chars: int
    preview: str
    images: int = 0
    calls: int = 0
    tool: str | None = None
    command: str | None = None
    error: bool = False
    rich: bool = False
    source: str | None = None
    rewrite: Rewrite | None = None
    offloaded: tuple[int, ...] = ()
    copy_of: int | None = None  # The message that a rewind put back as this one.

    @property
    def origin(self) -> int:
        """The seq at which this message was first logged whole."""
        return self.rewrite.origin if self.rewrite else self.copy_of or self.seq


@frozen
class Chunk:
    nodes: tuple[Node, ...]
    places: dict[int, int] = field(init=False, eq=False, repr=False)  # Seq to index.
    oldest: int = field(init=False, eq=False, repr=False)

    @places.default
    def _index(self) -> dict[int, int]:
        return dict(zip(map(attrgetter("seq"), self.nodes), count()))

    @oldest.default
    def _oldest(self) -> int:
        return min(self.places, default=0)

    @cached_property
    def extent(self) -> tuple[int, int]:
        """Its tokens, and its newest seq."""
        return sum(node.tokens for node in self.nodes), max(self.places)


class ImpossibleReplace(ValueError):
    """The node `start` is not on the surface; or, given an `end`, that stands before it."""

    def __init__(self, start: int, end: int | None = None) -> None:
        super().__init__(start, end)
        self.start, self.end = start, end


@record
class Nodes:
    """Nodes in model order, chunked so that neither an append nor a replace copies them all."""

    chunks: tuple[Chunk, ...] = ()
    tail: tuple[Node, ...] = ()

    def __iter__(self) -> Iterator[Node]:
        return chain(*[chunk.nodes for chunk in self.chunks], self.tail)

    def count(self) -> int:
        return sum([len(chunk.nodes) for chunk in self.chunks]) + len(self.tail)

    def __reversed__(self) -> Iterator[Node]:
        yield from reversed(self.tail)
        for chunk in reversed(self.chunks):
            yield from reversed(chunk.nodes)

    def tokens_before(self, seq: int) -> int:
        """Of the nodes up to the first whose seq is this or newer."""
        total = 0
        rest = self.tail
        for chunk in self.chunks:
            tokens, newest = chunk.extent
            if newest >= seq:
                rest = chunk.nodes
                break
            total += tokens
        return total + sum(node.tokens for node in takewhile(lambda node: node.seq < seq, rest))

    def append(self, node: Node) -> "Nodes":
        if len(self.tail) < CHUNK:
            return Nodes(self.chunks, self.tail + (node,))  # noqa: RUF005
        return Nodes((*self.chunks, Chunk(self.tail)), (node,))

    def between(self, start: int, end: int) -> tuple[Node, ...]:
        """The nodes from seq `start` to seq `end` by position, both included."""
        _, _, nodes, span = self._locate(start, end)
        return nodes[span]

    def standing_for(self, seq: int) -> Node | None:
        """The node with this seq, or the one that now stands in for it."""
        try:
            return self.between(seq, seq)[0]
        except ImpossibleReplace:
            return next((node for node in self if node.origin == seq), None)

    def replace(self, start: int, end: int, node: Node) -> "Nodes":
        first, last, nodes, span = self._locate(start, end)
        spliced = (*nodes[: span.start], node, *nodes[span.stop :])
        if last == len(self.chunks):
            return Nodes(self.chunks[:first], spliced)
        return Nodes((*self.chunks[:first], Chunk(spliced), *self.chunks[last + 1 :]), self.tail)

    def _locate(self, start: int, end: int) -> tuple[int, int, tuple[Node, ...], slice]:
        """The first and last chunk of a span, their nodes, and the span's place in those."""
        first, opening = self._find(start)
        last, closing = (first, opening) if end == start else self._find(end)
        if (first, opening) > (last, closing):
            raise ImpossibleReplace(start, end)
        before = (
            tuple(chain(*[chunk.nodes for chunk in self.chunks[first:last]]))
            if first < last
            else ()
        )
        nodes = before + (self.tail if last == len(self.chunks) else self.chunks[last].nodes)
        return first, last, nodes, slice(opening, len(before) + closing + 1)

    def _find(self, seq: int) -> tuple[int, int]:
        """A node's chunk and its place there. Chunks are mostly in the order of their seqs."""
        likely = bisect_right(self.chunks, seq, key=attrgetter("oldest")) - 1
        if likely >= 0 and seq in self.chunks[likely].places:
            return likely, self.chunks[likely].places[seq]
        for place, node in enumerate(self.tail):
            if node.seq == seq:
                return len(self.chunks), place
        for index in reversed(range(len(self.chunks))):
            if seq in self.chunks[index].places:
                return index, self.chunks[index].places[seq]
        raise ImpossibleReplace(seq)


@record
class Route:
    """What the latest request header and request context say."""

    header_seq: int | None = None
    provider: str | None = None
    model: str | None = None
    max_tokens: int | None = None
    system_tokens: int = 0  # Up to v2 the system prompt is in the header, not on the surface.
    tools_tokens: int = 0
    tool_count: int = 0
    digest: int = 0  # Of the header's prompt and tools: a change makes the prompt cache cold.
    window: int | None = None
    # How far the provider's last count exceeded all that the log holds, and the least it has.
    unlogged_tokens: int | None = None
    least_unlogged_tokens: int | None = None
    envelope: int = 0  # A digest of the whole header.
    is_whole: bool = False

    @property
    def tokens(self) -> int:
        """All of a request but its messages."""
        return self.system_tokens + self.tools_tokens + (self.unlogged_tokens or 0)


@record
class Surface:
    nodes: Nodes
    tokens: dict[Category, int]
    route: Route
    turn: int
    calls: dict[str, tuple[str, str]]  # Unanswered call id to tool and command.
    # How far the provider's count exceeded the estimate at the latest answer, and its envelope.
    anchor: tuple[int, int] = (0, 0)
    copying: bool = False  # Whether the latest step repeats an earlier one, as after a rewind.

    @property
    def node_tokens(self) -> int:
        return sum(self.tokens.values())

    @property
    def total(self) -> int:
        """The estimated size of the next request."""
        return self.node_tokens + self.route.tokens

    @property
    def gauge(self) -> int:
        """The provider's last count and an estimate of what came since, as DSH measures it."""
        excess, envelope = self.anchor
        return self.total + (excess if envelope == self.route.envelope else 0)


def composition(tokens: dict[Category, int], route: Route) -> dict[str, int]:
    """A request's tokens by category, the header's share included.

    Where a log leaves out the start of the prompt, that is `unlogged`. Whatever more the provider
    counted is shared out over what can be read.
    """
    parts = {"system": 0, "schemas": route.tools_tokens} | {str(k): n for k, n in tokens.items()}
    parts["system"] += route.system_tokens
    if (gap := route.unlogged_tokens) is None:
        return parts
    start = 0 if route.is_whole else min(gap, route.least_unlogged_tokens or 0)
    if not (read := sum(parts.values())):
        return parts | {"unlogged": gap}
    scaled = {name: size + size * (gap - start) // read for name, size in parts.items()}
    scaled[max(parts, key=parts.__getitem__)] += read + gap - start - sum(scaled.values())
    return scaled | {"unlogged": start}
