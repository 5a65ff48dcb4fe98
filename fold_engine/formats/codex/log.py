"""One rollout, open for reading."""

from collections.abc import Iterator

from fold_engine.formats.codex import records
from fold_engine.formats.codex.forks import Fork
from fold_engine.formats.codex.format import AGENT, ROLLOUT_NAME
from fold_engine.formats.codex.translator import CodexTranslator
from fold_engine.formats.contract import Index, Wants
from fold_engine.formats.jsonl.log import JsonlLog
from fold_engine.formats.jsonl.rows import Row, epoch_ms, fields, first_record, text
from fold_engine.formats.logfile import LogFile
from fold_engine.wording import Note, note
from fold_projections.core.bodies import Preamble
from fold_projections.core.events import Header
from fold_projections.core.jsontext import Json


class CodexLog(JsonlLog):
    KNOWN_TYPES = frozenset({
        "session_meta", "turn_context", "response_item", "event_msg", "compacted", "world_state",
        "token_usage_record", "inter_agent_communication",
    })  # fmt: skip

    parts = staticmethod(records.parts_in)

    def __init__(self, file: LogFile) -> None:
        first = first_record(file)
        self.file = file
        self._meta = meta = records.payload_of(first) if first.get("type") == "session_meta" else {}
        named = ROLLOUT_NAME.fullmatch(file.path.name)
        thread = text(meta.get("id")) or (named["thread"] if named else file.path.stem)
        revert = (named and named["revert"]) or ""
        spawn = fields(fields(fields(meta.get("source")).get("subagent")).get("thread_spawn"))
        spawner = text(spawn.get("parent_thread_id"))
        self.header = Header(
            id=thread + revert,
            format=1,
            created_at=epoch_ms(meta.get("timestamp")),
            cwd=text(meta.get("cwd")) or None,
            parent=spawner or text(meta.get("forked_from_id")) or (thread if revert else None),
            subagent=bool(spawner),
            inherited=None if Fork.of(meta) else 0,
            agent=AGENT,
        )

    def translator(self, wants: Wants, remembered: Json) -> CodexTranslator:
        return CodexTranslator(wants, remembered, self._meta)

    def preamble(self, seq: int, index: Index) -> Preamble:
        system, tools = records.preamble_of(self._meta)
        return Preamble(system or None, tools)

    def broken_links(self, row: Row, seen: set[str]) -> Iterator[Note]:
        item = records.payload_of(row.record)
        if row.type == "session_meta" and item.get("history_base"):
            yield note("history-elsewhere")
        if row.type == "response_item" and (call := text(item.get("call_id"))):
            if records.item_kind(item) == "output" and call not in seen:
                yield note("call-missing", call=call)
            seen.add(call)
