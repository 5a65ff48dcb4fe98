"""One transcript, open for reading."""

from collections.abc import Iterator
from functools import reduce
from itertools import islice

from attrs import evolve

from fold_engine.formats.claude_code import records
from fold_engine.formats.claude_code.format import AGENT, LOG_NAME, stem_of
from fold_engine.formats.claude_code.translator import ClaudeTranslator
from fold_engine.formats.contract import Index, Wants
from fold_engine.formats.jsonl.log import JsonlLog
from fold_engine.formats.jsonl.rows import Row, epoch_ms, text
from fold_engine.formats.logfile import LogFile
from fold_engine.wording import Note, note
from fold_projections.core.bodies import Preamble
from fold_projections.core.events import Header
from fold_projections.core.jsontext import Json
from fold_projections.core.nodes import Node
from fold_projections.surface import SURFACE

_BOOKKEEPING_ROWS = 2000  # The most that are passed over in search of the first message.


class ClaudeLog(JsonlLog):
    KNOWN_TYPES = frozenset({
        "user", "assistant", "system", "attachment", "progress", "summary", "ai-title",
        "custom-title", "file-history-snapshot", "queue-operation", "last-prompt",
        "permission-mode",
    })  # fmt: skip

    parts = staticmethod(records.parts_in)

    def __init__(self, file: LogFile) -> None:
        self.file, stem = file, stem_of(file.path)
        rows = islice(self.rows(), _BOOKKEEPING_ROWS)
        first = next((row.record for row in rows if "uuid" in row.record), {})
        logged, agent = text(first.get("sessionId")), text(first.get("agentId"))
        is_subagent = stem.startswith("agent-") or bool(agent and first.get("isSidechain"))
        # A branch or a resume may start with copies, which name the session that they came from.
        name = (
            stem
            if LOG_NAME.fullmatch(file.path.name)
            else f"agent-{agent}"
            if is_subagent
            else logged or stem
        )
        self.header = Header(
            id=name,
            format=1,
            created_at=epoch_ms(first.get("timestamp")),
            cwd=text(first.get("cwd")) or None,
            parent=logged if logged and logged != name else None,
            subagent=is_subagent,
            agent=AGENT,
        )

    def translator(self, wants: Wants, remembered: Json) -> ClaudeTranslator:
        return ClaudeTranslator(wants, remembered, self.header.subagent, self._nodes)

    def preamble(self, seq: int, index: Index) -> Preamble:
        """A header that tells of another model goes on with the snapshot before it."""
        system, tools = "", list[Json]()
        for row in self.rows():
            if row.seq > seq:
                break
            if records.is_snapshot(row.record):
                system, tools = records.preamble_of(row.record)
        return Preamble(system or None, tools)

    def broken_links(self, row: Row, seen: set[str]) -> Iterator[Note]:
        parent = text(row.record.get("parentUuid"))
        if parent and parent not in seen:
            yield note("parent-missing", parent=parent)
        seen.add(text(row.record.get("uuid")))
        for block in records.blocks_of(row.record):
            if block.get("type") == "tool_use":
                seen.add(text(block.get("id")))
            elif (call := text(block.get("tool_use_id"))) not in seen and block.get(
                "type"
            ) == "tool_result":
                yield note("call-missing", call=call)

    def _nodes(self, seqs: list[int], index: Index, turn: int) -> tuple[Node, ...]:
        resume_at = self.file.stream.tell()  # A scan is under way.
        found = self.messages(seqs, index)
        self.file.stream.seek(resume_at)
        alone = [evolve(found[seq], replaces=None, copy=None) for seq in seqs]
        return tuple(
            reduce(SURFACE.apply, alone, evolve(SURFACE.init(self.header, None), turn=turn)).nodes
        )
