"""What a replace means. Every projection asks here, so that they agree."""

from typing import Literal

from fold_projections.core.events import Message, ToolResult
from fold_projections.core.marks import TRUNCATION_PREFIX
from fold_projections.core.nodes import Node, Rewrite, RewriteKind

ReplaceKind = Literal[
    "prune", "fold", "unfold", "compaction", "truncation", "rewind", "system-prompt"
]

OUR_STUBS: tuple[RewriteKind, ...] = ("folded", "shortened")


def replace_kind(event: Message) -> ReplaceKind | None:
    """None for a message that replaces nothing. A `fold` is ours, and a `prune` anyone else's."""
    if event.replaces is None:
        return None
    if event.copy and not event.compaction:
        return "rewind"
    if isinstance(event, ToolResult):
        old = event.removed[0]
        return (
            "fold" if _stub_kind(old, event) else "unfold" if event.chars > old.chars else "prune"
        )
    if event.category == "system":
        return "system-prompt"
    return "truncation" if (event.compaction or "").startswith(TRUNCATION_PREFIX) else "compaction"


def rewrite_of(old: Node, new: ToolResult) -> Rewrite:
    """How `new`, which replaces `old`, relates to their first original."""
    named = next((seq for _, seq in new.stubs if seq == old.seq), old.origin)
    past = old.rewrite or Rewrite("cut", named, old.chars, old.tokens, old.seq)
    kind = _stub_kind(old, new) or ("restored" if old.rewrite and new.chars > old.chars else "cut")
    before_us = past.before_us if past.kind in OUR_STUBS else old.seq
    return Rewrite(kind, past.origin, past.origin_chars, past.origin_tokens, before_us)


def _stub_kind(old: Node, new: ToolResult) -> RewriteKind | None:
    """The kept head or tail may quote other stubs' marks. A copy's stub may name the copy."""
    for kind, origin in new.stubs:
        if origin in (old.origin, old.seq):
            return kind
    return None
