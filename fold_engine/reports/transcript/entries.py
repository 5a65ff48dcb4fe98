"""What happened in a session, in order, and the text that each cut hid."""

from collections.abc import Iterable, Iterator
from typing import Literal

from attrs import evolve, frozen

from fold_engine.formats.calls import command_of
from fold_engine.formats.contract import Messages
from fold_engine.formats.discovery import subagents_of
from fold_engine.reports.masking import Masker, secrets_in
from fold_engine.runtime.replay import Replay, source_of
from fold_engine.runtime.runner import Runner
from fold_engine.wording import Note, note
from fold_projections.core import events as e
from fold_projections.core.nodes import Node
from fold_projections.core.replaces import replace_kind

Kind = Literal[
    "system",
    "prompt",
    "injection",
    "reasoning",
    "answer",
    "tool",
    "error",
    "retry",
    "subagent",
    "cut",
]

_UNTOLD = (e.Event, e.Streamed, e.StepStart, e.StepEnd)
_MESSAGE_KINDS: dict[str, Kind] = {"system": "system", "human": "prompt"}


@frozen
class Aside:
    """Text that a reader opens on demand."""

    title: str
    text: str


@frozen
class Entry:
    seq: int
    time: int
    turn: int
    kind: Kind
    title: str
    text: str = ""
    asides: tuple[Aside, ...] = ()
    tool: str | None = None
    error: bool = False
    duration_ms: int | None = None


@frozen
class Filter:
    turns: range | None = None
    tools: tuple[str, ...] = ()
    errors: bool = False
    with_hidden: bool = True

    def keeps(self, entry: Entry) -> bool:
        return (
            (self.turns is None or entry.turn in self.turns)
            and (not self.tools or entry.tool in self.tools)
            and (not self.errors or entry.error)
        )


def entries_of(replay: Replay, chosen: Filter) -> Iterator[Entry]:
    source = source_of(replay)
    with source.open() as log:
        children = [] if log.announces_subagents else subagents_of(replay.path, log.header)
        narrator = _Narrator(source.messages, children, chosen)
        scan = log.scan(lambda kind, _: kind not in _UNTOLD, until=replay.as_of_seq)
        for event in Runner(log.header).walk(scan):
            yield from filter(chosen.keeps, narrator.tell(event))
    yield from filter(chosen.keeps, narrator.unanswered())


class _Narrator:
    """`children` are the subagents that the log does not announce, to be placed by their time."""

    def __init__(self, messages: Messages, children: list[e.Header], chosen: Filter) -> None:
        self._messages, self._chosen = messages, chosen
        self._calls: dict[str, e.ToolCall] = {}
        self._children = sorted(children, key=lambda child: -child.created_at)

    def tell(self, event: e.Event) -> Iterator[Entry]:
        while self._children and self._children[-1].created_at <= event.time:
            yield _entry(event, "subagent", note("told-subagent", name=self._children.pop().id))
        match event:
            case e.Rollback():
                yield self._with_hidden(_entry(event, "cut", _rollback_title(event)), event.removed)
            case e.Message(replaces=tuple()):
                yield self._cut(event)
            case e.ToolResult(copy=e.Copy()):
                self._calls.pop(event.call_id, None)
            case e.Message(copy=e.Copy()):
                pass
            case e.Answer():
                yield from _answer(event)
            case e.ToolResult():
                yield _tool_run(self._calls.pop(event.call_id, None), event)
            case e.Message():
                kind = _MESSAGE_KINDS.get(event.category, "injection")
                title = note(f"told-{kind}", source=event.source)
                yield _entry(event, kind, title, event.body.readable)
            case e.ToolCall():
                self._calls[event.call_id] = event
            case e.TurnEnd():
                yield from self.unanswered()
                if event.reason != "completed":
                    title = note("told-turn-ended", reason=event.reason)
                    yield _entry(event, "error", title, event.error, error=True)
            case e.CompactionEnd(error=str(error)):
                yield _entry(event, "error", note("told-compaction-failed"), error, error=True)
            case e.Retry():
                yield _entry(
                    event, "retry", note("told-retry", number=event.number), event.error, error=True
                )
            case e.SubagentStart():
                yield _entry(
                    event, "subagent", note("told-subagent", name=event.session), event.label
                )

    def unanswered(self) -> Iterable[Entry]:
        calls, self._calls = self._calls.values(), {}
        return [_tool_run(call, None) for call in calls]

    def _cut(self, event: e.Message) -> Entry:
        removed = event.removed
        if replace_kind(event) == "rewind":
            return _entry(event, "cut", note("told-rewind"))
        sizes = {"before": sum(node.tokens for node in removed), "after": event.tokens}
        title = note("told-cut", note(f"told-{replace_kind(event)}"), count=len(removed), **sizes)
        tool = removed[0].tool if isinstance(event, e.ToolResult) else None
        entry = evolve(_entry(event, "cut", title, event.body.readable), tool=tool)
        return self._with_hidden(entry, removed)

    def _with_hidden(self, entry: Entry, removed: tuple[Node, ...]) -> Entry:
        if not (self._chosen.with_hidden and self._chosen.keeps(entry)):
            return entry
        found = self._messages(node.seq for node in removed)
        hidden = (
            Aside(f"hid #{n.seq}, {n.tool or n.category}", found[n.seq].body.readable)
            for n in removed
        )
        return evolve(entry, asides=tuple(hidden))


def _entry(
    event: e.Event, kind: Kind, title: Note, text: str = "", *, error: bool = False
) -> Entry:
    return Entry(event.seq, event.time, event.surface.turn, kind, str(title), text, error=error)


def _rollback_title(event: e.Rollback) -> Note:
    code = "told-rollback-and-return" if event.restored else "told-rollback"
    return note(code, count=len(event.removed), back=len(event.restored))


def _answer(answer: e.Answer) -> Iterator[Entry]:
    body = answer.body
    if thoughts := body.reasoning:
        yield _entry(answer, "reasoning", note("told-reasoning"), thoughts)
    if text := body.text:
        yield _entry(answer, "answer", note("told-answer", model=answer.model), text)


def _tool_run(call: e.ToolCall | None, result: e.ToolResult | None) -> Entry:
    event = result or call
    assert event
    name = call.name if call else None
    title = f"{call.name} {command_of(call.arguments)}" if call else str(note("told-no-call"))
    duration = max(0, result.time - call.time) if call and result else None
    return Entry(
        event.seq, event.time, event.surface.turn, "tool", title,
        result.body.readable if result else str(note("told-no-result")),
        (Aside(str(note("told-arguments")), call.arguments),) if call else (),
        name, bool(result and result.error), duration,
    )  # fmt: skip


def masker_for(replay: Replay, *, hides_home: bool = False) -> Masker:
    """It knows the secrets of the whole session, whatever part of that is shown."""
    entries = entries_of(replay, Filter(with_hidden=False))
    texts = (text for entry in entries for text in (entry.text, *(a.text for a in entry.asides)))
    return Masker(set(secrets_in(texts)), hides_home=hides_home)


def masked(entry: Entry, mask: Masker) -> Entry:
    asides = tuple(Aside(mask(aside.title), mask(aside.text)) for aside in entry.asides)
    return evolve(entry, title=mask(entry.title), text=mask(entry.text), asides=asides)
