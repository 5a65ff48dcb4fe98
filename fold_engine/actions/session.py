"""A session that can be planned against, whether it lies in a file or lives in a host."""

import re
from collections.abc import Sequence
from typing import Literal

from attrs import evolve, frozen

from fold_engine.analysis.audit import Validator
from fold_engine.errors import FoldEngineError, Refused
from fold_engine.logs.decode import decode
from fold_engine.policies import fold, truncate
from fold_engine.policies.handoff import PREAMBLE, Reply
from fold_engine.policies.intents import Cut, Intent, Restore, Rewind
from fold_engine.policies.records import Plan, plan_of
from fold_engine.policies.situation import Situation
from fold_engine.runtime.context import Bodies
from fold_engine.runtime.fold import Fold
from fold_engine.spill import SpillFolder
from fold_engine.text import plural, size_text
from projections.activity import ACTIVITY
from projections.core.events import Header
from projections.core.nodes import Node
from projections.core.tokens import OVERHEAD, text_tokens
from projections.surface import SURFACE

Action = Literal["fold", "unfold", "truncate", "compact"]


@frozen
class Request:
    """What a user asked for. An unfold with no `seq` unfolds all."""

    action: Action
    seq: int | None = None


@frozen
class Change:
    """`seq` is a result's original, or the first of a span of `messages`."""

    what: str
    seq: int
    messages: int
    tokens: int
    tool: str | None = None
    command: str | None = None


@frozen
class Effect:
    """Estimates. Tokens are the surface's; `cache_lost_tokens` must be paid for in full again."""

    tokens_before: int
    tokens_after: int
    cache_lost_tokens: int
    spilled_bytes: int
    changes: list[Change]

    def __str__(self) -> str:
        if not self.changes:
            return "There is nothing to change."
        saved = self.tokens_before - self.tokens_after
        spilled = f", {size_text(self.spilled_bytes)} spilled" if self.spilled_bytes else ""
        lost = f"Once, {self.cache_lost_tokens:,}" if self.cache_lost_tokens else "No"
        return (
            f"{plural(len(self.changes), 'change')}: {self.tokens_before:,} to "
            f"{self.tokens_after:,} estimated tokens "
            f"({abs(saved):,} {'saved' if saved >= 0 else 'added'}){spilled}. "
            f"{lost} more tokens will miss the prompt cache."
        )


@frozen
class Session:
    header: Header
    situation: Situation
    bodies: Bodies
    validator: Validator
    spill: SpillFolder

    def plan(self, intents: Sequence[Intent]) -> Plan:
        """Only a plan that the host will load again."""
        plan = plan_of(
            intents, self.situation, self.bodies, self.validator.next_seq, self.spill.file
        )
        if plan.records and (errors := self.validator.judge(plan.records)):
            raise Refused(f"The host would not load the result ({errors[0]}). Nothing was changed.")
        return plan

    def effect(self, plan: Plan) -> Effect:
        before = self.situation
        states = {SURFACE.name: before.surface, ACTIVITY.name: before.activity}
        folded = Fold(self.header, [ACTIVITY], states)
        folded.feed(map(decode, plan.records))
        after = evolve(before, surface=folded.surface, activity=folded.state(ACTIVITY))
        return Effect(
            before.surface.node_tokens,
            after.surface.node_tokens,
            _cache_lost(before, after),
            sum(len(text.encode(errors="replace")) for text in plan.spills.values()),
            list(map(_change, plan.changes)),
        )


def parse_unfold(typed: str) -> Request:
    if not (found := re.fullmatch(r"all|#?([0-9]{1,15})", typed.strip().lower())):
        raise FoldEngineError(f"Name a seq or `all`, not {typed!r}. `folds` lists the seqs.")
    return Request("unfold", int(found[1]) if found[1] else None)


def decide(request: Request, situation: Situation) -> Sequence[Intent]:
    """For every action that needs no model."""
    match request:
        case Request("fold"):
            return fold.by_hand(situation)
        case Request("truncate"):
            return truncate.cut_now(situation)
        case Request("unfold", None):
            return fold.unfold_all(situation.surface)
        case Request("unfold", int(seq)):
            return fold.unfold(situation.surface, seq)
    raise ValueError(f"{request.action} needs a model")


def handoff_cut(span: tuple[Node, ...], reply: Reply, provider: str, model: str) -> Cut:
    text = PREAMBLE + reply.text.strip()
    hidden = sum(node.tokens for node in span)
    if text_tokens(text) + OVERHEAD >= hidden:
        raise Refused(f"The handoff would save nothing: it replaces only {hidden:,} tokens.")
    return Cut(span, "handoff", text, provider, model, reply.usage)


def _cache_lost(before: Situation, after: Situation) -> int:
    uncached_before = before.surface.total - before.cached_tokens
    return max(0, after.surface.total - after.cached_tokens - uncached_before)


def _change(intent: Intent) -> Change:
    match intent:
        case Cut(nodes, kind):
            return Change(kind, nodes[0].seq, len(nodes), sum(n.tokens for n in nodes))
        case Rewind(_, nodes):
            return Change("rewind", nodes[0].seq, len(nodes), sum(n.tokens for n in nodes))
    node, what = intent.node, "unfold" if isinstance(intent, Restore) else "fold"
    return Change(what, node.origin, 1, node.tokens, node.tool, node.command)
