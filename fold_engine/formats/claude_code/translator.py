"""Claude Code's records as events. A group is one response with its results, or one prompt."""

from collections.abc import Callable
from itertools import pairwise

from attrs import Factory, define

from fold_engine.formats.claude_code import records
from fold_engine.formats.claude_code.records import blocks_of, part_of, usage_of
from fold_engine.formats.contract import Index, Wants
from fold_engine.formats.jsonl.rows import LEADING, Row, count, fields, text
from fold_engine.formats.jsonl.translator import (
    MessageContent,
    Translator,
    TranslatorState,
    preamble_sizes,
)
from fold_projections.core import events as e
from fold_projections.core.bodies import PREVIEW_CHARS
from fold_projections.core.jsontext import Json
from fold_projections.core.nodes import Node

PROVIDER = "anthropic"

_EMPTY = -1  # The end of a context that holds nothing.
_LOCAL_MODEL = "<synthetic>"
_TITLES = {"ai-title": "aiTitle", "custom-title": "customTitle"}
_REMEMBERED_RESPONSES = 1000
# A row's role is the id of its response, or one of these.
_ASIDE = "#aside"  # Version 1.0 wrote its subagents into the main file.
_STRAY = "#stray"  # It lies in a response's group, but hangs elsewhere in the tree.


@define
class ClaudeState(TranslatorState):
    ends: dict[str, int] = Factory(dict)  # For each record, the node that its context ends with.
    results: dict[str, int] = Factory(dict)  # By call id.
    responses: dict[str, int] = Factory(dict)  # The latest, so that a repeat is not billed.
    left: dict[str, int] = Factory(dict)  # Each node of an abandoned branch, to the one before it.
    lookup_start: list[int] = Factory(
        lambda: [0, 0]
    )  # A seq and its offset, near the oldest of those.
    boundary: Json | None = None  # Of a compaction whose summary is still to come.
    model: str | None = None
    named: bool = False  # By its user, which no generated title undoes.
    preamble: list[int] = Factory(lambda: [0, 0, 0, 0])  # Its two sizes, tool count and digest.


# The nodes with these seqs, read again from the log and placed in this turn.
Fetch = Callable[[list[int], Index, int], tuple[Node, ...]]


class ClaudeTranslator(Translator):
    state: ClaudeState

    def __init__(self, wants: Wants, remembered: Json, is_subagent: bool, fetch: Fetch) -> None:
        super().__init__(wants)
        self.state, self._is_subagent, self._fetch = ClaudeState(**remembered), is_subagent, fetch
        self._response: object = None
        self._members: set[object] = set()

    def joins(self, group: list[Row], row: Row) -> bool:
        record, kind = row.record, row.type
        if record.get("isSidechain") is True and not self._is_subagent:
            row.role = _ASIDE
            return True
        if kind == "assistant":
            row.role = _response_id(row)
        if "uuid" not in record:
            return True
        if kind == "assistant":
            joins, self._response = row.role == self._response, row.role
        else:
            parent, is_open = record.get("parentUuid"), self._response is not None
            follows = is_open and type(parent) is str and parent in self._members
            if kind == "user":
                blocks = blocks_of(record)
                is_result = bool(blocks) and blocks[0].get("type") == "tool_result"
                joins = is_result or (follows and not records.is_typed(record, blocks))
            elif kind == "progress" or (is_open and records.is_notice(record)):
                if kind == "progress" and not self.is_read(row):  # They can be many, and huge.
                    row.record = {"uuid": record["uuid"], "parentUuid": parent}
                if not follows:
                    row.role = _STRAY
                    return True
                joins = True
            else:
                joins = follows
            self._response = self._response if joins else None
        if not joins:
            self._members = set()
        self._members.add(text(record["uuid"]))
        return joins

    def translate(self, group: list[Row]) -> None:
        responses: dict[str, list[Row]] = {}
        for row in group:
            if row.type == "assistant":
                name = _response_id(row) if row.role == _ASIDE else row.role
                responses.setdefault(name, []).append(row)
        tree, answer, has_calls = self.state, None, False
        for row in group:
            record = row.record
            if row.type == "assistant":
                if row.role == _ASIDE:
                    self._side_call(row, responses[_response_id(row)])
                    continue
                lines = responses[row.role]
                if row is lines[0]:
                    answer, has_calls = row, self._respond(row, lines)
                if self.wants_calls:
                    self._calls(row)
                if row is lines[-1]:
                    self._advice(row)
            elif row.role == _ASIDE:
                self.carry(row)
                continue
            elif row.type == "user":
                self._user(row, is_linked=answer is None)
            else:
                self._other(row, is_linked=answer is None)
            if answer is None and (name := text(record.get("uuid"))):
                tree.ends.setdefault(name, self._end_after(record))
        if answer:
            self._close(group, has_calls)

    def _close(self, group: list[Row], has_calls: bool) -> None:
        """Parallel calls branch the tree, so whichever record comes next follows all of them."""
        ends, tip, last = self.state.ends, self._tip, group[-1]
        for row in group:
            if row.role != _ASIDE and (name := text(row.record.get("uuid"))):
                parent = text(row.record.get("parentUuid")) if row.role == _STRAY else ""
                ends[name] = ends.get(parent, tip)
        self.end_step(last)
        if not has_calls:
            self.end_turn(last)

    @property
    def _tip(self) -> int:
        return self.state.nodes[-1] if self.state.nodes else _EMPTY

    def _end_after(self, record: Json) -> int:
        """For a record that adds nothing to the context."""
        parent = record.get("parentUuid", "")
        if parent is None and self.state.boundary is None:
            return _EMPTY
        return self.state.ends.get(text(parent), self._tip)

    def _follow(self, row: Row) -> None:
        """Goes to the context that this record's parent ends. A missing one changes nothing."""
        tree, parent = self.state, row.record.get("parentUuid", "")
        end = _EMPTY if parent is None else tree.ends.get(text(parent))
        if end is None or end == self._tip or tree.looking_up:
            return
        returning: list[int] = []
        while str(end) in tree.left:
            returning.insert(0, end)
            end = tree.left[str(end)]
        path = [_EMPTY, *tree.nodes]
        if end not in path:
            return
        kept = path.index(end)
        tree.left |= {str(seq): before for before, seq in pairwise(path[kept:])}
        for seq in returning:
            del tree.left[str(seq)]
        restored = self._fetch(returning, dict([tree.lookup_start]), tree.turn) if returning else ()  # type: ignore[list-item]
        self.lead(e.Rollback, row, frozenset(tree.nodes[kept:]), restored)
        tree.nodes[kept:] = returning

    def _placed(self, row: Row) -> None:
        if name := text(row.record.get("uuid")):
            self.state.ends[name] = self._tip

    def _respond(self, row: Row, lines: list[Row]) -> bool:
        """Returns whether it calls a tool."""
        tree, message = self.state, fields(row.record.get("message"))
        blocks = [block for line in lines for block in blocks_of(line.record)]
        content = MessageContent(
            "assistant", tuple(map(part_of, blocks)), message | {"content": blocks}
        )
        model, key = text(message.get("model")) or None, text(message.get("id")) or None
        self.enter(row)
        self._follow(row)
        self.start_step(row)
        if model == _LOCAL_MODEL:
            if not row.record.get("isApiErrorMessage"):
                self.message(row, 0, content, "assistant")
            return False
        if model != tree.model:
            tree.model = model
            self._announce(row)
        calls = {
            text(b.get("id")): part
            for b, part in zip(blocks, content.parts, strict=True)
            if b.get("type") == "tool_use"
        }
        is_copy = key in tree.responses
        if key and not is_copy:
            tree.responses[key] = row.seq
            if len(tree.responses) > _REMEMBERED_RESPONSES:
                del tree.responses[next(iter(tree.responses))]
        self.answer(row, content, model, _final_usage(lines), calls, key, is_copy=is_copy)
        return bool(calls)

    def _calls(self, row: Row) -> None:
        for index, block in enumerate(blocks_of(row.record), 1):
            if block.get("type") == "tool_use":
                self.enter(row)
                self.call(row, index, text(block.get("id")), part_of(block))

    def _advice(self, row: Row) -> None:
        for index, advice in enumerate(records.advisors(row.record), 1):
            seq = row.seq + LEADING + len(blocks_of(row.record)) + index
            model = text(advice.get("model")) or None
            self.emit(e.SideCall, row, seq, model, usage_of(advice), f"{row.role}/{index}")

    def _side_call(self, row: Row, lines: list[Row]) -> None:
        model = text(fields(row.record.get("message")).get("model")) or None
        if row is lines[0] and model != _LOCAL_MODEL and (usage := _final_usage(lines)):
            self.enter(row)
            self.emit(e.SideCall, row, row.seq + LEADING, model, usage, _response_id(row))
        else:
            self.carry(row)

    def _announce(self, row: Row) -> None:
        self.lead(e.RequestHeader, row, PROVIDER, self.state.model, None, *self.state.preamble)

    def _user(self, row: Row, *, is_linked: bool) -> None:
        record, tree = row.record, self.state
        blocks = blocks_of(record)
        rest = [block for block in blocks if block.get("type") != "tool_result"]
        content = (
            MessageContent(
                "user", tuple(map(part_of, rest)), fields(record.get("message")) | {"content": rest}
            )
            if rest
            else None
        )
        self.enter(row)
        if content and record.get("isCompactSummary"):
            return self._compact(row, content)
        if content and is_linked and len(rest) == len(blocks):
            self._follow(row)
        results = [block for block in blocks if block.get("type") == "tool_result"]
        for index, block in enumerate(results):
            result = records.result_of(block)
            tree.results[result.call_id] = self.message(row, index, result, "tool")
        if content and not results and records.is_typed(record, blocks):
            self.start_turn(row)
            if not (words := content.parts[-1].text).startswith("<"):
                self.title(row, words, fallback=True)
            self.message(row, len(results), content, "human", "user")
        elif content:
            self.message(row, len(results), content, "injected", "claude-code")
            if is_linked and content.parts[-1].text.startswith(records.INTERRUPTED):
                self.end_turn(row, "aborted")
        return self._placed(row)

    def _other(self, row: Row, *, is_linked: bool) -> None:
        record, tree = row.record, self.state
        kind = row.type
        if kind == "progress" or not (
            kind in ("system", "attachment", "summary") or kind in _TITLES
        ):
            return self.carry(row)
        self.enter(row)
        attachment = fields(record.get("attachment"))
        subtype = text(record.get("subtype") or attachment.get("type"))
        words = (
            text(record.get("content"))
            if subtype == "local_command"
            else records.attached_words(attachment)
        )
        if tree.named and kind in ("ai-title", "summary"):
            self.carry(row)
        elif kind in _TITLES:
            self.title(row, title := text(record.get(_TITLES[kind])))
            tree.named = kind == "custom-title" and bool(title)
        elif kind == "summary" and text(record.get("leafUuid")) in tree.ends:  # Else another's.
            self.title(row, text(record.get("summary")))
        elif subtype == "compact_boundary":
            tree.boundary = fields(record.get("compactMetadata"))
        elif subtype == "microcompact_boundary":
            self._clear(row)
        elif records.is_snapshot(record):
            tree.preamble = preamble_sizes(*records.preamble_of(record))
            self._announce(row)
        elif words:
            if is_linked:
                self._follow(row)
            self.message(row, 0, records.user_text(words), "injected", subtype)
            self._placed(row)
        else:
            self.carry(row)
        return None

    def _clear(self, row: Row) -> None:
        tree = self.state
        for index, call in enumerate(records.cleared_calls(row.record)):
            old = tree.results.get(call, _EMPTY)
            content = records.result_of(
                {"type": "tool_result", "tool_use_id": call, "content": records.CLEARED}
            )
            if tree.looking_up:
                self.message(row, index, content, "tool")
            elif old in tree.nodes:
                new = tree.results[call] = self.message(
                    row, index, content, "tool", replaces=(old, old)
                )
                tree.ends = {name: new if end == old else end for name, end in tree.ends.items()}
                tree.left = {seq: new if end == old else end for seq, end in tree.left.items()}

    def _compact(self, row: Row, content: MessageContent) -> None:
        tree, name = self.state, text(row.record.get("uuid")) or str(row.seq)
        boundary, tree.boundary = tree.boundary or {}, None
        kept = self._preserved(boundary)
        start = tree.nodes.index(kept[0]) if kept else len(tree.nodes)
        self.lead(e.CompactionStart, row, name)
        self.drop(row, set(tree.nodes[start:]) - set(kept))
        span = (tree.nodes[0], tree.nodes[start - 1]) if start else None
        preview = content.parts[0].text[:PREVIEW_CHARS]
        self.lead(
            e.Summary, row, name, count(boundary.get("preTokens")), preview, tree.model, False, None
        )
        self.message(row, 0, content, "summary", "compact", replaces=span, compaction=name)
        tree.left, tree.lookup_start = {}, [row.stop, row.end] if row.end else tree.lookup_start
        self.emit(e.CompactionEnd, row, row.seq + LEADING + 1, name, None)
        # What follows may name the summary or a message that was kept, and comes after them all.
        tree.ends = {record: self._tip for record, end in tree.ends.items() if end in kept}
        tree.results = {call: seq for call, seq in tree.results.items() if seq in kept}
        self._placed(row)

    def _preserved(self, boundary: Json) -> list[int]:
        """The nodes that stay after the summary."""
        tree = self.state
        listed = fields(boundary.get("preservedMessages")).get("uuids")
        segment = fields(boundary.get("preservedSegment"))
        names = (
            listed if type(listed) is list else [segment.get("headUuid"), segment.get("tailUuid")]
        )
        named, ends = {tree.ends.get(text(name)) for name in names}, set(tree.ends.values())
        runs: list[list[int]] = [[]]  # One for each group of records.
        for seq in tree.nodes:
            runs[-1].append(seq)
            runs += [[]] if seq in ends else []
        chosen = [index for index, run in enumerate(runs) if run and run[-1] in named]
        if chosen and type(listed) is not list:
            chosen = list(range(chosen[0], chosen[-1] + 1))
        return [seq for index in chosen for seq in runs[index]]


def _response_id(row: Row) -> str:
    return text(fields(row.record.get("message")).get("id")) or f"#{row.seq}"


def _final_usage(lines: list[Row]) -> e.Usage | None:
    """Every line repeats the usage, and the output grows."""
    counts = [fields(line.record.get("message")).get("usage") for line in lines]
    return usage_of(
        max(counts, key=lambda usage: count(fields(usage).get("output_tokens")) + bool(usage))
    )
