"""Exactly what the model was given, at any point of a session."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count
from pathlib import Path

from attrs import frozen

from fold_engine.errors import FoldEngineError
from fold_engine.logs.messages import message_of
from fold_engine.logs.reader import START, LogFile, Scan
from fold_engine.runtime.checkpoints import Checkpoints
from projections.core.events import Answer, Attempt, TurnStart
from projections.core.jsontext import Json
from projections.core.nodes import Node, Surface

# Logged records by seq, from a file or from memory.
Bodies = Callable[[Iterable[int]], dict[int, Json]]


@frozen
class Context:
    """`nodes` prices `messages`, one for one. `system` is None from v3 on: it is a message."""

    as_of_seq: int
    messages: list[Json]
    system: str | None
    tools: list[Json]
    nodes: list[Node]


def context_of(surface: Surface, bodies: Bodies, as_of_seq: int) -> Context:
    # An empty assistant, system or developer message is a node that costs nothing and is not sent.
    nodes = [node for node in surface.nodes if node.tokens]
    header_seq = surface.route.header_seq
    records = bodies([node.seq for node in nodes] + ([] if header_seq is None else [header_seq]))
    header = {} if header_seq is None else records[header_seq]["data"]["header"]
    messages = [as_sent(node, records[node.seq]) for node in nodes]
    return Context(as_of_seq, messages, header.get("system"), header.get("tools") or [], nodes)


def as_sent(node: Node, record: Json) -> Json:
    message = message_of(record)
    if not node.offloaded:
        return message
    return message | {"content": _offload(message["content"], node.offloaded, count())}


def chosen_seq(
    path: Path, at: int | None, turn: int | None, step: int | None, *, cache: bool
) -> int | None:
    if turn is None and step is None:
        return at
    if turn is None or at is not None:
        raise FoldEngineError("Give a seq, or a turn with an optional step, but not both.")
    return _request_seq(path, turn, 1 if step is None else step, cache=cache)


def _request_seq(path: Path, turn: int, step: int, *, cache: bool) -> int:
    """The seq just before a step's answer, or before its last attempt if it got none."""
    found = None
    with LogFile(path) as log:
        start = Checkpoints(path, ()).before_turn(log, turn) if cache else START
        for event in Scan(log, lambda kind, _: kind in (Answer, Attempt, TurnStart), start):
            if isinstance(event, TurnStart) and event.turn > turn:
                break
            if isinstance(event, Answer | Attempt) and (event.turn, event.step) == (turn, step):
                found = event.seq - 1
                if isinstance(event, Answer):
                    break
    if found is None:
        raise FoldEngineError(
            f"{path}: turn {turn}, step {step} made no request. `fold-engine replay` lists them."
        )
    return found


def _offload(blocks: list[Json], indexes: tuple[int, ...], images: Iterator[int]) -> list[Json]:
    def sent(block: Json) -> Json:
        if block["type"] == "tool-result":
            return block | {"content": _offload(block["content"], indexes, images)}
        if block["type"] == "image" and next(images) in indexes:
            return block | {"offloaded": True}
        return block

    return [sent(block) for block in blocks]
