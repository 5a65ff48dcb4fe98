"""Undoing the latest compaction, by replaying what it hid."""

from collections.abc import Callable

from fold_engine.errors import Refused
from fold_engine.logs.messages import message_of, original_seq
from fold_engine.policies.intents import Rewind
from fold_engine.runtime.context import Bodies
from projections.core.nodes import Node, Surface

_PROVEN_BLOCKS = {"text", "reasoning", "tool-call"}
_PROVEN_TYPES = {"user/message", "assistant/message", "tool/result"}


def rewind(surface: Surface, bodies: Bodies, surface_at: Callable[[int], Surface]) -> list[Rewind]:
    nodes = tuple(surface.nodes)
    summaries = bodies(node.seq for node in nodes if node.category == "summary")
    if not summaries:
        raise Refused("There is no compaction or truncation in the context to rewind.")
    # A summary that an earlier rewind put back is a copy: its original says what it hid.
    origin, current = max((original_seq(record), seq) for seq, record in summaries.items())
    op = bodies([origin])[origin]["surfaceOp"]
    if op == "append":
        raise Refused(
            f"The summary at seq {origin} replaced nothing, so there is nothing to put back."
        )
    hidden = surface_at(origin - 1).nodes.between(op["startSeq"], op["endSeq"])
    index = [node.seq for node in nodes].index(current)
    restored = (*nodes[:index], *hidden, *nodes[index + 1 :])
    # Only a user's message can replace a span, so the replay starts at one.
    while index and restored[index].category in ("assistant", "tool"):
        index -= 1
    _require_proven(restored[index:], bodies)
    return [Rewind(nodes[index:], restored[index:])]


def _require_proven(nodes: tuple[Node, ...], bodies: Bodies) -> None:
    for seq, record in bodies(node.seq for node in nodes).items():
        unproven = {block["type"] for block in message_of(record)["content"]} - _PROVEN_BLOCKS
        unproven |= {record["type"]} - _PROVEN_TYPES
        if unproven or (seq == nodes[0].seq and record["type"] != "user/message"):
            raise Refused(
                f"A rewind would replay seq {seq} ({min(unproven, default=record['type'])}), which "
                "is not known to reach the model unchanged. `recall` can fetch the text instead."
            )
