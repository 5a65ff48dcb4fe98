"""Which tool results to fold, shorten on arrival, or put back."""

import re
from itertools import chain, islice, takewhile

from fold_engine.errors import Refused
from fold_engine.policies.intents import Restore, Shorten
from fold_engine.policies.payback import worth_folding
from fold_engine.policies.situation import Situation
from fold_engine.wording import note
from fold_projections.core.marks import SPILL_FILE
from fold_projections.core.nodes import Node, Surface
from fold_projections.core.replaces import OUR_STUBS

_RECALL_TOOL = re.compile(r"recall|fold_(grep|list)$")
_RECALL_COMMAND = re.compile(rf"fold[-_]engine\s+recall|{SPILL_FILE.pattern}")


def before_step(situation: Situation) -> list[Shorten]:
    """What the chosen trigger folds now."""
    settings = situation.settings.fold
    if not settings.auto or situation.activity.compaction_open:
        return []
    if settings.trigger == "payback":
        worthwhile = worth_folding(situation, lambda: _old_candidates(situation))
        return [Shorten(node) for node in worthwhile]
    found = _old_candidates(situation)
    window = situation.surface.route.window
    limit = settings.at_ratio * window if window else settings.at_tokens
    is_due = situation.pressure >= limit or len(found) >= settings.min_candidates
    return [Shorten(node) for node in found[: settings.max_per_pass]] if is_due else []


def by_hand(situation: Situation) -> list[Shorten]:
    """Every candidate outside a running turn."""
    running = situation.surface.turn + (not situation.activity.turn_open)
    return [Shorten(node) for node in _candidates(situation, running)]


def on_overflow(situation: Situation) -> list[Shorten]:
    """The request was too large. If older turns have nothing to give, the running one must."""
    if situation.activity.compaction_open:
        return []
    every = _candidates(situation, situation.surface.turn + 1)
    return by_hand(situation) or [Shorten(node) for node in every if _was_seen(situation, node)]


def on_arrival(situation: Situation) -> list[Shorten]:
    settings = situation.settings.arrival
    if not settings.enabled or situation.activity.compaction_open:
        return []
    unseen = takewhile(lambda n: not _was_seen(situation, n), reversed(situation.surface.nodes))
    return [
        Shorten(node, "shortened")
        for node in reversed(list(unseen))
        if node.chars > settings.max_chars
        and node.category == "tool"
        and not (node.error or node.rich or node.rewrite or node.tool in settings.exempt_tools)
        and not _RECALL_TOOL.search(node.tool or "")
        and not _RECALL_COMMAND.search(node.command or "")
    ]


def unfold_all(surface: Surface) -> list[Restore]:
    rewritten = ((node, node.rewrite) for node in surface.nodes if node.rewrite)
    return [Restore(node, past.before_us) for node, past in rewritten if past.kind in OUR_STUBS]


def unfold(surface: Surface, seq: int) -> list[Restore]:
    """`seq` is the original's, or the stub's."""
    for node in surface.nodes:
        past = node.rewrite
        is_whole = not past or (past.kind, past.origin_chars) == ("restored", node.chars)
        if seq in (node.seq, node.origin) and not is_whole:
            return [Restore(node, node.origin)]
    raise Refused(note("not-folded", seq=seq))


def unfolded(surface: Surface) -> list[Node]:
    return [node for node in surface.nodes if node.rewrite and node.rewrite.kind == "restored"]


def _was_seen(situation: Situation, node: Node) -> bool:
    sent = situation.activity.sent
    return node.seq <= max(sent.seq if sent else -1, situation.activity.copied_to)


def _old_candidates(situation: Situation) -> list[Node]:
    activity = situation.activity
    starting = [situation.surface.turn] if activity.turn_open and not activity.turn_has_step else []
    newest_first = chain(starting, (turn for turn, _ in reversed(activity.turns)))
    kept = islice(newest_first, situation.settings.fold.keep_turns)
    return _candidates(situation, min(kept, default=0))


def _candidates(situation: Situation, before_turn: int) -> list[Node]:
    limit = situation.settings.fold.threshold_chars
    return [
        node
        for node in situation.surface.nodes
        if node.chars > limit
        and node.category == "tool"
        and node.turn < before_turn
        and not (node.error or node.rich)
        and not (node.rewrite and node.rewrite.kind in ("folded", "restored"))
    ]
