"""Mending half an emoji in a log that opens, by adding events."""

from collections.abc import Iterable
from pathlib import Path

from attrs import evolve

from fold_engine.actions.offline import open_closed_log
from fold_engine.audit.sendable import without_surrogates
from fold_engine.errors import Refused
from fold_engine.formats.dsh.decode import messages_among
from fold_engine.formats.edits import Restore, Rewind
from fold_engine.policies.intents import Change
from fold_engine.settings import Settings
from fold_engine.wording import note
from fold_projections.core.events import Message
from fold_projections.core.jsontext import Json
from fold_projections.core.nodes import Node


def mending_records(path: Path, seqs: set[int | None]) -> list[Json]:
    """They put a whole copy in the place of each of these messages."""
    log = open_closed_log(path, Settings())
    log.require_closed()
    session = log.session

    def whole(wanted: Iterable[int]) -> dict[int, Message]:
        return messages_among(_whole(message.raw) for message in session.messages(wanted).values())

    nodes = tuple(session.situation.surface.nodes)
    marred = [index for index, node in enumerate(nodes) if node.seq in seqs]
    if not marred or any(nodes[index].category == "system" for index in marred):
        raise Refused(note("emoji-in-host-text"))
    return evolve(session, messages=whole).propose(_changes(nodes, marred)).records


def _changes(nodes: tuple[Node, ...], marred: list[int]) -> list[Change]:
    """An answer cannot replace anything, so all from the prompt before it is replayed."""
    start = next((index for index in marred if nodes[index].category == "assistant"), len(nodes))
    while 0 < start < len(nodes) and nodes[start].category in ("assistant", "tool"):
        start -= 1
    singles = [nodes[index] for index in marred if index < start]
    changes: list[Change] = [
        Restore(node, node.seq) if node.category == "tool" else Rewind((node,), (node,))
        for node in singles
    ]
    return [*changes, Rewind(nodes[start:], nodes[start:])] if nodes[start:] else changes


def _whole(record: Json) -> Json:
    """A replacing result must repeat all else of its original, halves included."""
    data = record["data"]
    if record["type"] == "user/message":
        return record | {"data": without_surrogates(data)}
    content = without_surrogates(data["message"])["content"]
    return record | {"data": data | {"message": data["message"] | {"content": content}}}
