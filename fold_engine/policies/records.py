"""Intents and bodies to v4 events. The one place that decides what we write to a log."""

from collections.abc import Callable, Sequence
from typing import Any

from attrs import frozen

from fold_engine.logs.messages import blocks_of, message_of, original_seq, record_text, with_content
from fold_engine.policies import stubs
from fold_engine.policies.intents import Cut, Intent, Prune, Restore, Rewind, Shorten
from fold_engine.policies.situation import HOST_PRUNE_HEAD_CHARS, HOST_PRUNE_TAIL_CHARS, Situation
from fold_engine.runtime.context import Bodies
from projections.core.events import Copy
from projections.core.jsontext import Json
from projections.core.marks import compaction_id, copy_id
from projections.core.nodes import Node
from projections.core.tokens import OVERHEAD, text_tokens

# The path of the spill file for an original's seq and tool.
SpillFile = Callable[[int, str | None], str]


@frozen
class Plan:
    """`spills` maps each file that the records name to its text. It is written first."""

    records: list[Json]
    spills: dict[str, str]
    changes: list[Intent]


def plan_of(
    intents: Sequence[Intent],
    situation: Situation,
    bodies: Bodies,
    next_seq: int,
    spill_file: SpillFile,
) -> Plan:
    """The intents must not overlap. One that would not shorten its result is left out."""
    writer = _Writer(situation, bodies(_seqs_read(intents)), next_seq, spill_file)
    changes = [intent for intent in intents if writer.write(intent)]
    writer.close_turn()
    return Plan(writer.records, writer.spills, changes)


def _seqs_read(intents: Sequence[Intent]) -> set[int]:
    seqs: set[int] = set()
    for intent in intents:
        match intent:
            case Shorten(node) | Prune(node):
                seqs |= {node.seq, node.origin}
            case Restore(node, source):
                seqs |= {node.seq, source}
            case Rewind(_, nodes):
                seqs.update(node.seq for node in nodes)
    return seqs


class _Writer:
    def __init__(
        self, situation: Situation, bodies: dict[int, Json], next_seq: int, spill_file: SpillFile
    ) -> None:
        self.situation = situation
        self.bodies = bodies
        self.spill_file = spill_file
        self.next_seq = next_seq
        self.records: list[Json] = []
        self.spills: dict[str, str] = {}
        self.turn = situation.surface.turn if situation.activity.turn_open else None

    def write(self, intent: Intent) -> bool:
        match intent:
            case Shorten():
                return self.shorten(intent)
            case Restore(node, source):
                self.replace_result(node, blocks_of(message_of(self.bodies[source])))
            case Prune(node):
                text = record_text(self.bodies[node.seq])
                cut = stubs.keep_ends(
                    text, HOST_PRUNE_HEAD_CHARS, "[... pruned ...]", HOST_PRUNE_TAIL_CHARS
                )
                self.replace_result(node, _blocks(cut))
            case Cut():
                self.cut(intent)
            case Rewind():
                self.rewind(intent)
        return True

    def shorten(self, intent: Shorten) -> bool:
        node, settings = intent.node, self.situation.settings
        original = record_text(self.bodies[node.origin])
        path = self.spill_file(node.origin, node.tool)
        if intent.kind == "folded":
            stub = stubs.folded(original, node.origin, node, path, settings.fold)
        else:
            stub = stubs.shortened(original, node.origin, path, settings.arrival)
        if len(stub) >= node.chars or text_tokens(stub) + OVERHEAD >= node.tokens:
            return False
        self.spills[path] = original
        self.replace_result(node, _blocks(stub))
        return True

    def replace_result(self, node: Node, content: list[Json]) -> None:
        self.open_turn()
        data = self.bodies[node.seq]["data"]
        self.emit("compaction/prune", _shadow([node]))
        message = with_content(data["message"], content)
        self.emit("tool/result", data | {"message": message}, **_replacing([node]))

    def cut(self, intent: Cut) -> None:
        name = compaction_id(intent.kind, self.next_seq)
        named, content = {"compactionId": name}, _blocks(intent.text)
        summary = named | {"summary": content} | _shadow(intent.span)
        summary |= {"provider": intent.provider, "model": intent.model}
        if usage := intent.usage:
            counts = {"inputTokens": usage.input, "outputTokens": usage.output}
            summary["usage"] = counts | {
                "cacheReadTokens": usage.cache_read,
                "cacheWriteTokens": usage.cache_write,
            }
        source = {"kind": "compact-checkpoint"} | named
        checkpoint = {"id": name, "role": "user", "content": content, "source": source}
        cited = [
            self.emit("compaction/start", named | {"turn": self.turn}),
            self.emit("compaction/summary", summary),
        ]
        self.emit("user/message", checkpoint, **_replacing(intent.span, cited))
        self.emit("compaction/end", named | {"turn": self.turn})

    def rewind(self, intent: Rewind) -> None:
        """Each answer gets a step of its own, with its calls and their results."""
        self.open_turn()
        self.emit("compaction/prune", _shadow(intent.span))
        self.emit("user/message", self.copy(intent.nodes[0]), **_replacing(intent.span))
        at: Json = {}
        calls: dict[str, Json] = {}
        for node in intent.nodes[1:]:
            if node.category == "assistant":
                if at:
                    self.emit("step/end", at)
                at = {"turn": self.turn, "step": at.get("step", 0) + 1}
                self.emit("step/start", at)
                answer = self.copy(node)
                calls = {b["id"]: b for b in answer["content"] if b["type"] == "tool-call"}
                self.emit(
                    "assistant/message", at | {"message": answer, "stream": []}, surfaceOp="append"
                )
            elif node.category == "tool":
                call = calls[message_of(self.bodies[node.seq])["toolCallId"]]
                asked = {"callId": call["id"], "name": call["name"], "arguments": call["arguments"]}
                cited = [self.emit("tool/call", at | asked)]
                self.emit(
                    "tool/result",
                    at | {"message": self.copy(node)},
                    sourceEventSeqs=cited,
                    surfaceOp="append",
                )
            else:
                self.emit("user/message", self.copy(node), surfaceOp="append")
        if at:
            self.emit("step/end", at)

    def copy(self, node: Node) -> Json:
        record = self.bodies[node.seq]
        origin = Copy(original_seq(record), node.turn, node.category, node.rewrite)
        message = message_of(record) | {"id": copy_id(origin, self.next_seq)}
        # The host refuses a checkpoint outside its own compaction.
        return (
            message | {"source": {"kind": "fold-engine"}} if node.category == "summary" else message
        )

    def open_turn(self) -> None:
        """A replacing result needs an open turn, so between turns we wrap ours in one."""
        if self.turn is None:
            self.turn = self.situation.surface.turn + 1
            self.emit("turn/start", {"turn": self.turn})

    def close_turn(self) -> None:
        if self.turn is not None and not self.situation.activity.turn_open:
            self.emit("turn/end", {"turn": self.turn, "reason": {"kind": "completed"}})

    def emit(self, kind: str, data: Json, **envelope: Any) -> int:
        seq, self.next_seq = self.next_seq, self.next_seq + 1
        self.records.append(
            {"type": kind, "seq": seq, "time": self.situation.now, "data": data, **envelope}
        )
        return seq


def _blocks(text: str) -> list[Json]:
    return [{"type": "text", "text": text}]


def _shadow(span: Sequence[Node]) -> Json:
    return {
        "shadowedRange": {"start": span[0].seq, "end": span[-1].seq},
        "shadowedSeqs": [node.seq for node in span],
        "shadowedTokenCount": sum(node.tokens for node in span),
    }


def _replacing(span: Sequence[Node], also_cited: Sequence[int] = ()) -> Json:
    return {
        "sourceEventSeqs": [*also_cited, *(node.seq for node in span)],
        "surfaceOp": {"op": "replace", "startSeq": span[0].seq, "endSeq": span[-1].seq},
    }
