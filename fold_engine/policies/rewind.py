"""Undoing the latest compaction, by replaying what it hid."""

from collections.abc import Callable

from fold_engine.errors import Refused
from fold_engine.formats.contract import Messages
from fold_engine.policies.intents import Rewind
from fold_engine.wording import note
from fold_projections.core.nodes import Node, Surface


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
    # Only a user's message can replace a span, so the replay starts at one.
    while index and restored[index].category in ("assistant", "tool"):
        index -= 1
    _require_proven(restored[index:], messages)
    return [Rewind(nodes[index:], restored[index:])]


def _require_proven(nodes: tuple[Node, ...], messages: Messages) -> None:
    for seq, message in messages(node.seq for node in nodes).items():
        body = message.body
        unproven = [part.name for part in body.parts if part.kind == "other"]
        roles = ("user",) if seq == nodes[0].seq else ("user", "assistant", "tool")
        if unproven or body.role not in roles:
            raise Refused(note("rewind-unproven", seq=seq, what=min(unproven, default=body.role)))
