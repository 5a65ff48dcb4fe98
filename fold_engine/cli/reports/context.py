"""One request's context, message by message."""

from collections.abc import Iterable

from rich.console import RenderableType

from fold_engine.cli.reports.replay import node_label, node_summary
from fold_engine.cli.terminal import heading, show, table
from fold_engine.logs.messages import readable_text
from fold_engine.runtime.context import Context, Difference
from fold_engine.text import plural, printable
from projections.core.nodes import Node, Surface


def show_context(context: Context, surface: Surface, *, full: bool) -> None:
    route = surface.route
    parts = [plural(len(context.messages), "message"), plural(route.tool_count, "tool schema")]
    if context.system:
        parts.append(f"a system prompt of {route.system_tokens:,} tokens")
    note = f"{surface.total:,} estimated tokens: {', '.join(parts)}"
    show(heading(f"Context after seq {context.as_of_seq}", note))
    if not full:
        show(nodes_table(context.nodes))
        return
    if context.system:
        show(heading("system prompt"))
        print(printable(context.system))
    for node, message in zip(context.nodes, context.messages, strict=True):
        show(heading(f"#{node.seq} {node_label(node)}", plural(node.tokens, "token")))
        print(printable(readable_text(message)))


def show_difference(changes: Difference) -> None:
    note = f"{changes.tokens_before:,} to {changes.tokens_after:,} estimated tokens"
    note += "".join(f"; the {name} changed" for name in changes.header)
    show(heading(f"From seq {changes.from_seq} to seq {changes.to_seq}", note))
    for title, nodes in (("Entered", changes.entered), ("Left", changes.left)):
        total = plural(sum(node.tokens for node in nodes), "token")
        show(heading(title, total), nodes_table(nodes) if nodes else None)


def nodes_table(nodes: Iterable[Node]) -> RenderableType:
    rows = ((f"#{n.seq}", n.turn, n.tokens, node_label(n), node_summary(n)) for n in nodes)
    return table(">seq,>turn,>tokens,kind,*", rows)
