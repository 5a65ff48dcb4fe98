"""One policy over one session's original messages, with the real deciders and projections."""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any

from attrs import evolve, frozen

from fold_engine.formats.contract import HostRules
from fold_engine.formats.edits import Stub
from fold_engine.policies import compact, fold, stubs, truncate
from fold_engine.policies.intents import Cut, Intent, Shorten
from fold_engine.policies.plan import SpillFile, plan_of
from fold_engine.policies.situation import Situation, span_before_tail
from fold_engine.prices import PriceTable
from fold_engine.runtime.runner import Runner
from fold_engine.simulator.contenders import Policy
from fold_engine.simulator.edited import event_for
from fold_engine.simulator.meter import Meter
from fold_projections.activity import ACTIVITY
from fold_projections.core import events as e
from fold_projections.core.nodes import Node, Route
from fold_projections.core.tokens import OVERHEAD

_PRUNED = "[... pruned ...]"


@frozen
class World:
    """`window` and `model` override the log's. Only calls from seq `first_own` on are billed."""

    host: HostRules
    prices: PriceTable
    spill_file: SpillFile
    window: int | None = None
    model: str | None = None
    first_own: int = 0


def backstop(host: HostRules, route: Route) -> int | None:
    """Where the real host would never compact, the model assumes that it does."""
    return host.threshold(route) or (int(host.ratio * route.window) if route.window else None)


class Run:
    def __init__(self, header: e.Header, policy: Policy, world: World) -> None:
        self.policy, self.world, self.meter = policy, world, Meter()
        self.fold = Runner(header, [ACTIVITY])
        self._next_seq, self._is_inherited = 0, True
        self._results: dict[
            int, e.Message
        ] = {}  # Of the results on the surface, and their originals.
        self._system_seqs: dict[int, int] = {}  # From the log's numbers to this run's.

    def feed(self, events: Iterable[e.Event]) -> None:
        """Takes a log's events. Its own cuts, and what a rewind replayed, are left out."""
        for event in events:
            if self._is_inherited and event.seq >= self.world.first_own:
                self.meter, self._is_inherited = Meter(), False
            self._next_seq = max(self._next_seq, event.seq)
            if isinstance(event, e.StepStart):
                self._before_step(event.time)
            elif isinstance(event, e.Message):
                self._message(event)
            elif isinstance(event, e.Counted) and self.fold.surface.route.unlogged_tokens is None:
                self._append(event)
            elif isinstance(event, e.RequestHeader):
                self._append(event, model=self.world.model or event.model)
                if self.world.window:
                    self._append(
                        e.RequestContext("request/context", 0, event.time, {}, self.world.window)
                    )
            elif isinstance(event, e.RequestContext) and not self.world.window:
                self._append(event)
            elif isinstance(event, e.TurnStart | e.TurnEnd):
                self._append(event)
                self._between_turns(event.time)

    def situation(self, now: int) -> Situation:
        surface = self.fold.surface
        rates = self.world.prices.rates(surface.route.model, now)
        return Situation(
            surface,
            self.fold.state(ACTIVITY),
            self.policy.settings,
            now,
            self.world.host,
            backstop(self.world.host, surface.route),
            rates,
        )

    def carry_out(self, intents: Sequence[Intent], situation: Situation) -> Situation:
        if not intents:
            return situation
        plan = plan_of(intents, situation.settings, lambda _: self._results, self.world.spill_file)
        for change, edit in zip(plan.changes, plan.edits, strict=True):
            assert isinstance(edit, Stub | Cut)
            self._append(event_for(edit, self._next_seq, situation.now))
            self._count(change, situation)
        return self.situation(situation.now)

    def _message(self, event: e.Message) -> None:
        if event.copy or (event.replaces and event.category != "system"):
            return
        if isinstance(event, e.Answer):
            self.meter.request(self.situation(event.time), event.tokens)
            self._append(event, usage=None)  # The provider counted another context.
        elif event.category == "system":
            live = {node.seq for node in self.fold.surface.nodes}
            target = self._system_seqs.get(event.replaces[0]) if event.replaces else None
            self._system_seqs[event.seq] = self._next_seq
            self._append(event, replaces=(target, target) if target in live else None)
        else:
            if isinstance(event, e.ToolResult):
                self._results[self._next_seq] = event
            self._append(event)

    def _append(self, event: e.Event, **changes: Any) -> None:
        """Every run needs its own copy, under its own seq."""
        self.fold.feed((evolve(event, seq=self._next_seq, **changes),))
        self._next_seq += 1

    def _before_step(self, now: int) -> None:
        situation = self.situation(now)
        situation = self.carry_out(truncate.when_idle(situation, self.policy.idle_cut), situation)
        situation = self.carry_out(fold.on_arrival(situation), situation)
        situation = self.carry_out(fold.before_step(situation), situation)
        if situation.backstop and situation.pressure >= situation.backstop:
            situation = self._play_the_host(situation, situation.backstop)
            self.carry_out(fold.before_step(situation), situation)

    def _play_the_host(self, situation: Situation, threshold: int) -> Situation:
        host = self.world.host
        for node in situation.surface.nodes:
            if node.category == "tool" and not node.rich and node.chars > host.prune_chars:
                whole = self._results[node.origin].body.text
                text = stubs.keep_ends(whole, host.prune_head_chars, _PRUNED, host.prune_tail_chars)
                self._append(event_for(Stub(node, text), self._next_seq, situation.now))
                self.meter.prunes += 1
        situation = self.situation(situation.now)
        if situation.pressure < threshold:
            return situation
        span = span_before_tail(situation.surface, host.kept_tokens(situation.surface.route))
        head = takewhile(lambda node: node not in span[:1], situation.surface.nodes)
        return self._summarise(
            situation, span, situation.header_tokens + _tokens(head) + _tokens(span)
        )

    def _between_turns(self, now: int) -> None:
        if self.policy.settings.compact.auto:
            situation = self.situation(now)
            if compact.is_due(situation, compact.Failures()):
                self._summarise(
                    situation, compact.span_to_replace(situation), situation.surface.total
                )

    def _summarise(self, situation: Situation, span: tuple[Node, ...], prompt: int) -> Situation:
        size = self.world.host.summary_tokens
        if _tokens(span) <= size + 2 * OVERHEAD:
            return situation
        self.meter.charge(situation, prompt, size)
        return self.carry_out([Cut(span, "handoff", "x" * 4 * size)], situation)

    def _count(self, change: Intent, situation: Situation) -> None:
        meter = self.meter
        match change:
            case Shorten(node):
                meter.folds += 1
                if situation.rates and not (node.rewrite and node.rewrite.kind == "shortened"):
                    meter.read_back_usd += situation.rates.usd(e.Usage(input=node.tokens))
            case Cut():
                meter.compactions += 1
                live = {seq for node in self.fold.surface.nodes for seq in (node.seq, node.origin)}
                self._results = {seq: old for seq, old in self._results.items() if seq in live}


def _tokens(nodes: Iterable[Node]) -> int:
    return sum(node.tokens for node in nodes)
