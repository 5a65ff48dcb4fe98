"""A first pass over a log: how its provider counts, how its host behaved, and what we did in it."""

from itertools import takewhile
from pathlib import Path
from statistics import linear_regression, median
from sys import maxsize

from attrs import Factory, define, evolve, frozen

from fold_engine.formats import format_named, open_log
from fold_engine.formats.contract import HostRules
from fold_engine.policies.situation import OBSERVERS, unchanged_tokens
from fold_engine.policies.stubs import RECALL_TOOL
from fold_engine.prices.lifetimes import cache_lifetime
from fold_engine.runtime.replay import placing_faults
from fold_engine.runtime.runner import Runner
from fold_projections.activity import ACTIVITY
from fold_projections.core import events as e
from fold_projections.core.marks import OUR_PREFIX
from fold_projections.core.nodes import Route, Surface
from fold_projections.core.replaces import replace_kind
from fold_projections.habits import HABITS
from fold_projections.results import RESULTS

_RATIOS = (0.25, 6)  # Beyond these, the counts are not of this text.


@frozen
class Scale:
    """The provider counts `overhead` plus `ratio` times our estimate.

    Of what a perfect prefix cache would hit, it hit `hit_share`. The other two are shares of the
    tokens that it did not hit.
    """

    overhead: float = 0
    ratio: float = 1
    hit_share: float = 1
    write_share: float = 0
    hour_share: float = 0

    def counted(self, estimate: int) -> int:
        return round(self.overhead + self.ratio * estimate)


@frozen
class Survey:
    """`ours` are the seqs that would not be there without fold-engine, such as its recalls."""

    header: e.Header
    first_own: int
    route: Route
    scale: Scale
    host: HostRules
    passed_tokens: int  # The largest context that the host let through.
    expired: frozenset[int]  # The answers that found the cache gone after a pause.
    ours: frozenset[int]
    recalls: int
    first_edit: int | None  # Our first fold or cut.
    has_our_tools: bool


def estimate(surface: Surface) -> int:
    """Of what the log holds."""
    return surface.total - (surface.route.unlogged_tokens or 0)


def survey(path: Path) -> Survey:
    with open_log(path) as log, placing_faults(path):
        fold, notes = Runner(log.header, OBSERVERS), _Notes(format_named(log.header.agent).RULES)
        first_own = log.inherited_events()
        for event in log.scan(fold.wants):
            if isinstance(event, e.Answer) and event.usage and not event.copy:
                notes.request(fold, event, event.usage)
            fold.feed((event,))
            if isinstance(event, e.Message):
                notes.message(fold, event, event.seq >= first_own)
        route = fold.surface.route
        has_tools = route.header_seq is not None and route.tool_count
        tools = log.preamble(route.header_seq or 0, {}).tools if has_tools else []
    habits = fold.state(HABITS)
    return Survey(
        log.header, first_own, route, notes.scale(), notes.rules(notes.host.as_seen(habits, route)),
        habits.passed, frozenset(notes.expired), frozenset(notes.ours), notes.recalls,
        notes.first_edit, any(tool.get("name") == RECALL_TOOL for tool in tools),
    )  # fmt: skip


@define
class _Notes:
    host: HostRules
    sizes: list[tuple[int, int]] = Factory(list)  # Each request's estimate, and its count.
    warm: list[tuple[int, int]] = Factory(list)  # What it could have hit, and what it did.
    unhit: e.Usage = Factory(e.Usage)
    expired: set[int] = Factory(set)
    summaries: list[int] = Factory(list)
    tails: list[int] = Factory(list)
    left_unpruned: bool = False
    ours: set[int] = Factory(set)
    recalls: int = 0
    first_edit: int | None = None
    asking: tuple[int, set[str]] = Factory(lambda: (0, set()))  # An answer, and its other calls.

    def request(self, fold: Runner, answer: e.Answer, usage: e.Usage) -> None:
        surface, activity = fold.surface, fold.state(ACTIVITY)
        size = estimate(surface)
        unchanged = unchanged_tokens(surface, activity)
        previous = self.sizes[-1][0] if self.sizes else 0
        self.sizes.append((size, usage.prompt))
        self.unhit += usage
        if activity.sent and unchanged is not None:
            same = min(size, unchanged - (surface.total - size) if activity.rewritten else previous)
            is_late = answer.time - activity.sent.time >= cache_lifetime(answer.model).shortest_ms
            if is_late and 2 * usage.cache_read < usage.prompt * same / max(size, 1):
                self.expired.add(answer.seq)
            else:
                self.warm.append((same, usage.cache_read))

    def message(self, fold: Runner, event: e.Message, is_own: bool) -> None:
        kind = replace_kind(event) if event.replaces else None
        is_our_cut = (event.compaction or "").startswith(OUR_PREFIX)
        if self.first_edit is None and (kind == "fold" or is_our_cut):
            self.first_edit = event.seq
        if kind == "compaction" and not is_our_cut:
            self._compacted(event)
        elif event.compaction and not (event.replaces or is_our_cut) and self.summaries:
            self.summaries[-1] += event.tokens
        elif (event.source or "").startswith(OUR_PREFIX) and not (event.copy or event.replaces):
            self.ours.add(event.seq)
        elif isinstance(event, e.Answer):
            self.asking = (event.seq, set(event.calls))
        elif isinstance(event, e.ToolResult) and not event.replaces:
            result = next(fold.state(RESULTS).since(event.seq), None)
            if result and result.fetched:
                self.ours.add(event.seq)
                self.recalls += is_own
                self.asking[1].discard(event.call_id)
                self.ours |= set() if self.asking[1] else {self.asking[0]}

    def scale(self) -> Scale:
        if not self.sizes:
            return Scale()
        sizes, counts = zip(*self.sizes, strict=True)
        ratio, overhead = sum(counts) / max(sum(sizes), 1), 0.0
        if len(set(sizes)) > 1:
            slope, intercept = linear_regression(sizes, counts)
            if _RATIOS[0] <= slope <= _RATIOS[1] and intercept > 0:
                ratio, overhead = slope, intercept
        if ratio > _RATIOS[1]:
            ratio, overhead = 1, (sum(counts) - sum(sizes)) / len(sizes)
        scale, used = Scale(overhead, ratio), self.unhit
        possible = sum(scale.counted(same) for same, _ in self.warm)
        hit_share = sum(hit for _, hit in self.warm) / possible if possible else 1
        fresh = max(1, used.input + used.cache_write)
        return Scale(
            overhead, ratio, hit_share, used.cache_write / fresh, used.cache_write_1h / fresh
        )

    def rules(self, host: HostRules) -> HostRules:
        if self.summaries:
            host = evolve(host, summary_tokens=round(median(self.summaries)))
        if self.tails and host.seen_threshold:
            host = evolve(host, seen_tail_tokens=min(self.tails))
        return evolve(host, prune_chars=maxsize) if self.left_unpruned else host

    def _compacted(self, summary: e.Message) -> None:
        assert summary.replaces
        last = summary.replaces[1]
        tail = takewhile(lambda node: node.seq != last, reversed(summary.surface.nodes))
        self.summaries.append(summary.tokens)
        self.tails.append(sum(node.tokens for node in tail))
        self.left_unpruned |= any(
            n.category == "tool" and n.chars > self.host.prune_chars for n in summary.removed
        )
