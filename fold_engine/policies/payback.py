"""The payback trigger: fold when it is cheaper than not folding.

All sums are in cache hits: carrying one token through one request costs 1. A fold makes the
provider read everything after it again, so the choice is where to start, if at all.
"""

from bisect import bisect
from collections.abc import Callable

from attrs import frozen

from fold_engine.policies.situation import Situation
from fold_projections.core.nodes import Node

_NOTE_TOKENS = 70  # A stub's note and wrappers.
_OUTPUT_PER_MISS = 4  # For a model with no price.


@frozen
class _Start:
    """Folding every candidate from `index` on."""

    index: int
    saved: int
    reread: int  # Tokens that would miss the cache only because of this fold.
    rent: int  # What carrying the saved tokens has cost since they could be folded.


def worth_folding(situation: Situation, find_candidates: Callable[[], list[Node]]) -> list[Node]:
    activity, backstop = situation.activity, situation.backstop
    cached = situation.cached_tokens
    is_pressed = backstop is not None and situation.pressure >= backstop
    is_warm = activity.sent is not None and cached == activity.sent.tokens
    # Candidates appear only as a turn starts, which is also when the least must be read again.
    if activity.turn_has_step and is_warm and not is_pressed:
        return []
    candidates = find_candidates()
    if not candidates:
        return []
    miss, output = _price_ratios(situation)
    patience = situation.settings.fold.patience
    put_off = _compaction_put_off(situation, miss, output) if is_pressed else None

    def gain(start: _Start) -> float:
        earned = put_off(start.saved) if put_off else start.rent + start.saved
        return earned - patience * (miss - 1) * start.reread

    best = max(_starts(situation, candidates, cached), key=gain)
    return candidates[best.index :] if gain(best) > 0 else []


def _starts(situation: Situation, candidates: list[Node], cached: int) -> list[_Start]:
    activity, settings = situation.activity, situation.settings.fold
    stub_tokens = (settings.head_chars + settings.tail_chars) // 4 + _NOTE_TOKENS
    position, positions = situation.header_tokens, {}
    for node in situation.surface.nodes:
        positions[node.seq] = position
        position += node.tokens
    turns = tuple(activity.turns)
    requests = activity.sent.number if activity.sent else 0

    starts, saved, saved_in_cache, rent = [], 0, 0, 0
    for index, node in reversed(list(enumerate(candidates))):
        saving = max(0, node.tokens - stub_tokens)
        released = bisect(turns, (node.turn, requests)) - 1 + settings.keep_turns
        saved += saving
        saved_in_cache += saving if positions[node.seq] < cached else 0
        rent += saving * (requests - turns[released][1] if released < len(turns) else 0)
        reread = max(0, cached - positions[node.seq] - saved_in_cache)
        starts.append(_Start(index, saved, reread, rent))
    return starts


def _compaction_put_off(situation: Situation, miss: float, output: float) -> Callable[[int], float]:
    """What freeing some tokens is worth when the host would otherwise compact now."""
    surface, host = situation.surface, situation.host
    kept = host.kept_tokens(surface.route) + host.summary_tokens
    freed = max(1, surface.node_tokens - kept)
    compaction = freed + host.summary_tokens * output + kept * (miss - 1)
    answers = sum(node.category == "assistant" for node in surface.nodes)
    growth = max(1, surface.node_tokens / max(1, answers))  # Tokens for each request.

    def worth(saved: int) -> float:
        if situation.pressure - saved >= (situation.backstop or 0):
            return 0
        # Until it fills again, the context is larger than it is between two compactions.
        extra_carrying = saved / growth * max(0, freed - saved) / 2
        return compaction * saved / freed - extra_carrying

    return worth


def _price_ratios(situation: Situation) -> tuple[float, float]:
    """A missed token and an output token, against a hit."""
    rates = situation.rates
    if rates is None or rates.cache_miss == 0:
        miss = situation.settings.provider.miss_ratio
        return miss, miss * _OUTPUT_PER_MISS
    hit = max(rates.cache_hit, rates.cache_miss / 10_000)
    return max(1, rates.cache_miss / hit), rates.output / hit
