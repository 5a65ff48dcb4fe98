"""An edit as the event that a log would give back for it. The simulator writes no log."""

from fold_engine.formats.edits import Cut, Stub
from fold_projections.core import events as e
from fold_projections.core.bodies import PREVIEW_CHARS
from fold_projections.core.jsontext import Json
from fold_projections.core.marks import compaction_id, read_stubs
from fold_projections.core.tokens import OVERHEAD, text_tokens


def event_for(edit: Stub | Cut, seq: int, time: int) -> e.Message:
    text = edit.text
    head: tuple[str, int, int, Json] = ("simulated", seq, time, {})
    size = (text_tokens(text) + OVERHEAD, len(text), text[:PREVIEW_CHARS], 0)
    if isinstance(edit, Stub):
        node = edit.node
        span = (node.seq, node.seq)
        return e.ToolResult(
            *head, "tool", *size, span, None, None, "", node.error, False, read_stubs(text)
        )
    span = (edit.span[0].seq, edit.span[-1].seq)
    name = compaction_id(edit.kind, seq)
    return e.Message(*head, "summary", *size, span, None, None, compaction=name)
