"""Undoing the latest compaction, by replaying what it hid."""

from collections.abc import Callable

from fold_engine.errors import Refused
from fold_engine.formats.contract import Messages
from fold_engine.policies.intents import Rewind
from fold_engine.wording import note
from fold_projections.core.nodes import Surface

# The host lets none of these take the place of a span, so the replay starts before them.
_CANNOT_REPLACE = ("assistant", "tool", "system")


def rewind(
    surface: Surface, messages: Messages, surface_at: Callable[[int], Surface]
) -> list[Rewind]:
    nodes = tuple(surface.nodes)
    summaries = messages(node.seq for node in nodes if node.category == "summary")
    if not summaries:
        raise Refused(note("nothing-to-rewind"))
    # A summary that an earlier rewind put back is a copy: its original says what it hid.
    origin, current = max((m.copy.seq if m.copy else seq, seq) for seq, m in summaries.items())
    if (span := messages([origin])[origin].replaces) is None:
        raise Refused(note("summary-hid-nothing", seq=origin))
    hidden = surface_at(origin - 1).nodes.between(*span)
    index = [node.seq for node in nodes].index(current)
    restored = (*nodes[:index], *hidden, *nodes[index + 1 :])
    while index and restored[index].category in _CANNOT_REPLACE:
        index -= 1
    if restored[index].category in _CANNOT_REPLACE:
        raise Refused(note("rewind-cannot-start", seq=hidden[0].seq))
    return [Rewind(nodes[index:], restored[index:])]
