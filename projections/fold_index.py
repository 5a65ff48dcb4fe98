"""The fold index: the tool results that now stand in for a longer original.

Surface nodes remember their first original, so the list is read off the surface and can never
disagree with it. The state only counts.
"""

from attrs import frozen

from projections.core.contract import Projection
from projections.core.events import Event, Header, ToolResult
from projections.core.nodes import RewriteKind, Surface
from projections.core.values import record


@record
class Fold:
    seq: int
    node_seq: int
    kind: RewriteKind
    tool: str | None
    command: str | None
    chars_before: int
    chars_after: int
    tokens_before: int
    tokens_after: int


@record
class Totals:
    shortened: int = 0
    restored: int = 0


@frozen
class FoldIndexView:
    folds: tuple[Fold, ...]
    tokens_saved: int
    totals: Totals


def init(header: Header, settings: None) -> Totals:
    return Totals()


def apply(state: Totals, event: Event) -> Totals:
    if isinstance(event, ToolResult) and event.replaces:
        growth = event.chars - event.removed[0].chars
        if growth:
            return Totals(state.shortened + (growth < 0), state.restored + (growth > 0))
    return state


def view(state: Totals, surface: Surface) -> FoldIndexView:
    folds = tuple(
        Fold(
            rewrite.origin,
            node.seq,
            rewrite.kind,
            node.tool,
            node.command,
            rewrite.origin_chars,
            node.chars,
            rewrite.origin_tokens,
            node.tokens,
        )
        for node in surface.nodes
        if (rewrite := node.rewrite)
        and (node.chars < rewrite.origin_chars or node.tokens < rewrite.origin_tokens)
    )
    return FoldIndexView(folds, sum(f.tokens_before - f.tokens_after for f in folds), state)


FOLD_INDEX = Projection(
    name="fold_index",
    version=1,
    state=Totals,
    reads=(ToolResult,),
    init=init,
    apply=apply,
    view=view,
)
