"""Exactly what the model was given, at any point of a session."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count
from pathlib import Path

from attrs import asdict, frozen

from fold_engine.errors import FoldEngineError
from fold_engine.logs.messages import message_of
from fold_engine.logs.reader import START, LogFile, Scan
from fold_engine.runtime.checkpoints import Checkpoints
from fold_engine.runtime.codec import to_json
from fold_engine.runtime.replay import Replay, replay_log
from projections.core.events import Answer, Attempt, TurnStart
from projections.core.jsontext import Json
from projections.core.nodes import Node, Surface
from projections.timeline import TIMELINE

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


def context_document(context: Context) -> Json:
    """The messages are JSON already, and far too large to convert again."""
    return asdict(context, recurse=False) | {"nodes": to_json(context.nodes)}


@frozen
class Difference:
    """What entered and left between two points. `header` names what else changed."""

    from_seq: int
    to_seq: int
    entered: list[Node]
    left: list[Node]
    header: list[str]
    tokens_before: int
    tokens_after: int


def difference(earlier: Replay, later: Replay) -> Difference:
    old, new = earlier.surface, later.surface
    old_seqs, new_seqs = ({node.seq for node in surface.nodes} for surface in (old, new))
    changes = {
        "model": old.route.model != new.route.model,
        "system prompt or tools": old.route.digest != new.route.digest,
    }
    return Difference(
        earlier.as_of_seq,
        later.as_of_seq,
        [node for node in new.nodes if node.seq not in old_seqs],
        [node for node in old.nodes if node.seq not in new_seqs],
        [name for name, changed in changes.items() if changed],
        old.total,
        new.total,
    )


def previous_request(path: Path, as_of_seq: int, *, cache: bool = True) -> int:
    """The seq that the last request answered by `as_of_seq` was built at, or -1."""
    latest = replay_log(path, [TIMELINE], as_of_seq, cache=cache).view(TIMELINE).requests
    return latest[-1].seq - 1 if latest else -1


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
    if turn is None:
        raise FoldEngineError("A step needs its turn. Give that too.")
    if at is not None:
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
            f"{path}: turn {turn}, step {step} made no request. "
            "`fold-engine transcript` shows the turns."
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
