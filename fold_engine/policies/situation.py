"""All that a decider may know."""

from collections.abc import Sequence
from itertools import takewhile

from attrs import frozen

from fold_engine.formats.contract import HostRules
from fold_engine.prices import Rates
from fold_engine.settings import Settings
from fold_projections.activity import Activity
from fold_projections.core.nodes import Node, Surface


@frozen
class Situation:
    """`backstop` is the size at which the host compacts, or None if it never does."""

    surface: Surface
    activity: Activity
    settings: Settings
    now: int
    host: HostRules
    backstop: int | None = None
    rates: Rates | None = None

    @property
    def pressure(self) -> int:
        """The context's size as the host measures it: anchored on the provider's last count."""
        return self.surface.total + (self.activity.sent.undercount if self.activity.sent else 0)

    @property
    def header_tokens(self) -> int:
        return self.surface.route.tokens

    @property
    def cached_tokens(self) -> int:
        """How much of the context the provider's prefix cache should still hold."""
        sent, route = self.activity.sent, self.surface.route
        if sent is None or (sent.model, sent.digest) != (route.model, route.digest):
            return 0
        if self.now - sent.time >= self.settings.provider.cold_after_minutes * 60_000:
            return 0
        if not self.activity.rewritten:
            return sent.tokens
        unchanged = takewhile(lambda node: node.seq < sent.seq, self.surface.nodes)
        return self.header_tokens + sum(node.tokens for node in unchanged)


def oldest_span(nodes: Sequence[Node], keep_from: int) -> tuple[Node, ...]:
    """All that can go before index `keep_from`: not the system prompt, nor half a tool pair."""
    start = stop = 1 if nodes and nodes[0].category == "system" else 0
    unanswered = 0
    for index in range(start, min(keep_from, len(nodes))):
        unanswered += nodes[index].calls - (nodes[index].category == "tool")
        if unanswered == 0:
            stop = index + 1
    return tuple(nodes[start:stop])


def span_before_tail(surface: Surface, tail_tokens: int) -> tuple[Node, ...]:
    """All but the newest `tail_tokens` or a little more."""
    nodes = tuple(surface.nodes)
    keep_from, kept = len(nodes), 0
    while keep_from and kept < tail_tokens:
        keep_from -= 1
        kept += nodes[keep_from].tokens
    return oldest_span(nodes, keep_from)
