"""Codex's records as events. A group is one response with its count and results, or one prompt."""

from attrs import Factory, define

from fold_engine.formats.codex import records
from fold_engine.formats.codex.forks import Fork, follows_a_pause
from fold_engine.formats.codex.records import Kind, kind_of, payload_of, usage_of
from fold_engine.formats.contract import Wants
from fold_engine.formats.jsonl.rows import LEADING, Row, count, fields, text
from fold_engine.formats.jsonl.translator import (
    MessageContent,
    Translator,
    TranslatorState,
    preamble_sizes,
)
from fold_projections.core import events as e
from fold_projections.core.bodies import PREVIEW_CHARS, Part
from fold_projections.core.jsontext import Json
from fold_projections.core.nodes import Category

_NOTHING = MessageContent("user", (), {})


@define
class CodexState(TranslatorState):
    total: str = ""  # A count that repeats these totals is not a request.
    family: str = ""  # Threads of one family may hold copies of each other's counts.
    copying: str = "unsure"  # In a fork: "unsure", "sure", or "" once its own records have begun.
    model: str | None = None
    window: int = 0
    output_limit: int = 0
    announces_turns: bool = False
    counts_follow: bool = False  # Then a count that follows no response had none.
    lead_in: int | None = None  # The first of the injected nodes that now end the surface.
    prompts: list[list[int]] = Factory(list)  # Each one's node, and where a rollback of it cuts.


class CodexTranslator(Translator):
    state: CodexState

    def __init__(self, wants: Wants, remembered: Json, meta: Json) -> None:
        super().__init__(wants)
        self.state, self._meta, self._fork = CodexState(**remembered), meta, Fork.of(meta)
        self.state.family = self.state.family or _family(meta)
        self._total, self._counts_follow = self.state.total, self.state.counts_follow
        self._opened_by: Kind = "other"
        self._holds: set[Kind] = set()

    def joins(self, group: list[Row], row: Row) -> bool:
        """Old versions write a response's count before it, and newer ones after it."""
        kind, holds = kind_of(row), self._holds
        if kind == "count":
            total = records.total_of(row)
            if not total or total == self._total:
                kind = "other"
            self._total = total or self._total
        row.role = kind
        is_response = self._opened_by in ("said", "count", "receipt")
        if kind == "said":
            joins = (self._opened_by == "count" and not self._counts_follow) or (
                is_response and holds.isdisjoint(("count", "receipt"))
            )
        elif kind in ("count", "receipt"):
            joins = is_response and kind not in holds
            self._counts_follow |= joins and kind == "count" and self._opened_by == "said"
        else:
            joins = kind != "boundary" and not (
                kind == "input" and records.looks_typed(payload_of(row.record))
            )
        if joins:
            holds.add(kind)
        else:
            self._opened_by, self._holds = kind, {kind}
        return joins

    def translate(self, group: list[Row]) -> None:
        said = [row for row in group if row.role == "said"]
        counted = next((row for row in group if row.role == "count"), None)
        answer, has_calls = said[0] if said else counted, False
        self.state.counts_follow |= counted is not None and group[0].role == "said"
        self.enter(group[0], dated=False)
        if self._fork and self.state.copying:
            self._end_of_copy(self._fork, group)
        for row in group:
            if row is not group[0]:
                self.enter(row, dated=False)
            if row.role in ("other", "count") and row is not answer:
                self._note(row)
                continue
            self.state.time = row.time or self.state.time
            if row is answer:
                has_calls = self._respond(row, said, counted, group)
            if row.role == "said" and self.wants_calls:
                self._call(row)
            elif row.role == "output":
                output = records.content_of_item(payload_of(row.record), self.state.output_limit)
                self.message(row, 0, output, "tool")
            elif row.role == "input":
                self._input(row, group)
            elif row.role == "receipt":
                self._receipt(row, counted, bool(said))
            elif row.role == "boundary":
                self._boundary(row)
        if answer:
            self.end_step(group[-1])
            if said and not has_calls and not self.state.announces_turns:
                self.end_turn(group[-1])

    def _end_of_copy(self, fork: Fork, group: list[Row]) -> None:
        thread = self.state
        for row in group:
            owns = fork.owns(row)
            if owns or (
                owns is None and thread.copying == "unsure" and follows_a_pause(row, thread.time)
            ):
                thread.copying, thread.family = "", fork.session if owns else thread.family
                return self.lead(e.EndSeed, group[0], True)
            if row.type == "session_meta":
                thread.family = _family(payload_of(row.record))
            thread.copying = "sure" if owns is False else thread.copying
            thread.time = row.time or thread.time
        return None

    def _note(self, row: Row) -> None:
        if (
            row.type == "event_msg"
            and (payload := payload_of(row.record)).get("type") == "thread_name_updated"
        ):
            self.title(row, text(payload.get("thread_name")))
        self.carry(row)

    def _respond(self, row: Row, said: list[Row], counted: Row | None, group: list[Row]) -> bool:
        """Returns whether it calls a tool."""
        thread, items = self.state, [payload_of(line.record) for line in said]
        parts, calls = list[Part](), dict[str, Part]()
        for item in items:
            parts += records.parts_of(item)
            if name := text(item.get("call_id")):
                calls[name] = parts[-1] if parts else Part("call")
        if counted:
            info = fields(payload_of(counted.record).get("info"))
            usage, thread.total = usage_of(info.get("last_token_usage")), records.total_of(counted)
            self._window(row, info)
        else:
            receipts = (payload_of(line.record) for line in group if line.role == "receipt")
            usage = usage_of(next(receipts, {}).get("usage"))
        key = f"{thread.family}/{thread.total}" if counted else None
        whole = MessageContent("assistant", tuple(parts), {"role": "assistant", "items": items})
        self.start_step(row)
        # Without the earlier totals, a lookup cannot tell whose count this is.
        self.answer(row, whole, thread.model, None if thread.looking_up else usage, calls, key)
        thread.lead_in = None
        return bool(calls)

    def _call(self, row: Row) -> None:
        item = payload_of(row.record)
        if name := text(item.get("call_id")):
            for part in records.parts_of(item)[:1]:
                self.call(row, 1, name, part)

    def _receipt(self, row: Row, counted: Row | None, is_answered: bool) -> None:
        """Most repeat a count. A compaction's is the only trace of that call."""
        receipt = payload_of(row.record)
        usage = usage_of(receipt.get("usage"))
        info = fields(payload_of(counted.record).get("info")) if counted else {}
        is_repeat = usage == usage_of(info.get("last_token_usage")) if counted else is_answered
        if usage and not is_repeat:
            key = text(receipt.get("response_id")) or None
            self.emit(e.SideCall, row, row.seq + LEADING, self.state.model, usage, key)
        else:
            self.carry(row)

    def _input(self, row: Row, group: list[Row]) -> None:
        item = payload_of(row.record)
        said = records.content_of_item(item)
        events = (payload_of(line.record) for line in group if line.type == "event_msg")
        prompts = (
            text(event.get("message")) for event in events if event.get("type") == "user_message"
        )
        words = said.parts[-1].text if said.parts else ""
        is_typed = records.looks_typed(item) or (said.role == "user" and words in prompts)
        if is_typed:
            self._begin(row)
            self.title(row, words, fallback=True)
        self._put(row, 0, said, "human" if is_typed else _category(item))

    def _put(
        self,
        row: Row,
        index: int,
        said: MessageContent,
        category: Category,
        compaction: str | None = None,
    ) -> None:
        thread, source = self.state, "user" if category == "human" else "codex"
        is_kept = compaction and category != "summary"
        copy = e.Copy(row.seq + LEADING + index, thread.turn, category, None) if is_kept else None
        seq = self.message(row, index, said, category, source, copy=copy, compaction=compaction)
        if category == "human":
            thread.prompts.append(
                [seq, thread.lead_in if thread.prompts and thread.lead_in else seq]
            )
        thread.lead_in = (thread.lead_in or seq) if category == "injected" else None

    def _begin(self, row: Row) -> None:
        """A turn is announced, or has a prompt, or both."""
        if self.state.step or not self.state.turn_open:
            self.start_turn(row)

    def _boundary(self, row: Row) -> None:
        thread, payload = self.state, payload_of(row.record)
        if row.type == "turn_context":
            thread.output_limit = records.output_limit_of(payload)
        match row.type if row.type != "event_msg" else payload.get("type"):
            case "compacted":
                return self._compact(row)
            case "turn_context" if (model := text(payload.get("model")) or None) != thread.model:
                thread.model, provider = model, text(self._meta.get("model_provider")) or "openai"
                sizes = preamble_sizes(*records.preamble_of(self._meta))
                self.lead(e.RequestHeader, row, provider, model, None, *sizes)
            case "task_started" | "turn_started":
                thread.announces_turns = True
                self._begin(row)
                self._window(row, payload)
            case "thread_rolled_back" if thread.prompts and (
                turns := count(payload.get("num_turns"))
            ):
                cut = thread.prompts[-turns:][0][1]
                thread.prompts, thread.lead_in = thread.prompts[:-turns], None
                self.drop(row, (seq for seq in thread.nodes if seq >= cut))
        self.carry(row)
        if payload.get("type") in ("task_complete", "turn_complete", "turn_aborted"):
            self.end_turn(row, "aborted" if payload["type"] == "turn_aborted" else "completed")
        return None

    def _window(self, row: Row, holder: Json) -> None:
        window = count(holder.get("model_context_window"))
        if window and window != self.state.window:
            self.state.window = window
            self.lead(e.RequestContext, row, window)

    def _compact(self, row: Row) -> None:
        """The summary comes last, so an empty message takes the place of what is hidden."""
        thread, name = self.state, f"compaction-{row.seq}"
        history, summary = (
            records.history_of(row.record),
            text(payload_of(row.record).get("message")),
        )
        self.lead(e.CompactionStart, row, name)
        self.lead(e.Summary, row, name, 0, summary[:PREVIEW_CHARS], thread.model, False, None)
        hidden = thread.nodes
        if history:
            thread.prompts = []
        else:  # Old versions keep the prompts without logging them again.
            prompts = {seq for seq, _ in thread.prompts}
            last = max(prompts, default=-1)
            self.drop(row, (seq for seq in hidden if seq < last and seq not in prompts))
            hidden = [seq for seq in hidden if seq > last]
            history = [{"type": "message", "role": "user", "content": summary}]
        span = (hidden[0], hidden[-1]) if hidden else None
        self.message(row, 0, _NOTHING, "summary", "codex", replaces=span, compaction=name)
        thread.lead_in = None
        for index, item in enumerate(history, 1):
            said = records.content_of_item(item)
            is_summary = bool(summary) and any(summary in part.text for part in said.parts)
            self._put(row, index, said, "summary" if is_summary else _category(item), name)
        self.emit(e.CompactionEnd, row, row.seq + LEADING + len(history) + 1, name, None)


def _category(item: Json) -> Category:
    if records.is_summary(item):
        return "summary"
    kinds: dict[Kind, Category] = {"said": "assistant", "output": "tool"}
    return kinds.get(records.item_kind(item), "human" if records.looks_typed(item) else "injected")


def _family(meta: Json) -> str:
    return text(meta.get("forked_from_id")) or text(meta.get("id"))
