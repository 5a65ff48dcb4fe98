"""A session that a host has loaded: folded from its events, and changed through it."""

import threading
from collections.abc import Callable, Iterable, Sequence

from attrs import Factory, define, frozen

from fold_engine.actions.session import Effect, Session
from fold_engine.analysis.audit import Validator
from fold_engine.bridge.wire import Host
from fold_engine.clock import now_ms
from fold_engine.errors import Refused
from fold_engine.logs.decode import decode, usage_of
from fold_engine.logs.discovery import dsh_home
from fold_engine.logs.header import NEWEST_FORMAT
from fold_engine.policies.compact import Failures
from fold_engine.policies.handoff import Reply, Turn
from fold_engine.policies.intents import Intent
from fold_engine.policies.situation import Situation, host_threshold
from fold_engine.prices import PriceTable
from fold_engine.runtime.fold import Fold
from fold_engine.settings import Settings
from fold_engine.spill import SpillFolder, write_spills
from projections.activity import ACTIVITY
from projections.core.events import Header
from projections.core.jsontext import Json

_TRIES = 3


@define
class Mirror:
    """What we know of one loaded session. `doubt` is why we only watch it."""

    header: Header
    fold: Fold
    validator: Validator
    preset: str | None
    doubt: str | None = None

    failures: Failures = Factory(Failures)
    lock: threading.RLock = Factory(threading.RLock)

    @classmethod
    def of(cls, header: Header) -> "Mirror":
        known = header.format == NEWEST_FORMAT
        doubt = None if known else f"log format v{header.format} is not one that we write"
        return cls(header, Fold(header, [ACTIVITY]), Validator(header), header.preset, doubt)

    def catch_up(self, host: Host) -> None:
        with self.lock:
            while not self.doubt:
                page = host("events", {"from": self.validator.next_seq})
                for row in page["events"]:
                    self._take(row)
                if self.validator.next_seq >= page["end"]:
                    return
            raise Refused(f"fold-engine only watches {self.header.id}: {self.doubt}.")

    def _take(self, row: Json) -> None:
        for finding in self.validator.check(row):
            # A newer host knows more event types than we do.
            if finding.severity == "error" and finding.code != "unknown-event":
                self.doubt = self.doubt or f"its log breaks a rule ({finding})"
        if not self.doubt:
            self.fold.feed([decode(row)])
            if row["type"] == "agent-preset/selected":
                self.preset = row["data"].get("agentPreset")


@frozen
class Live:
    """A mirror, for the length of one call from the host."""

    mirror: Mirror
    host: Host
    settings: Settings
    prices: PriceTable

    @property
    def id(self) -> str:
        return self.mirror.header.id

    @property
    def is_managed(self) -> bool:
        presets = self.settings.live.presets
        return not presets or self.mirror.preset in presets

    @property
    def situation(self) -> Situation:
        with self.mirror.lock:
            surface = self.mirror.fold.surface
            activity = self.mirror.fold.state(ACTIVITY)
        now, route = now_ms(), surface.route
        return Situation(
            surface,
            activity,
            self.settings,
            now,
            host_threshold(route),
            self.prices.rates(route.model, now),
        )

    def bodies(self, seqs: Iterable[int]) -> dict[int, Json]:
        return {row["seq"]: row for row in self.host("records", {"seqs": list(seqs)})}

    def carry_out(self, decide: Callable[[Situation], Sequence[Intent]]) -> Effect | None:
        """Decide, validate and append, afresh if the session moved meanwhile. None: no change."""
        with self.mirror.lock:
            for _ in range(_TRIES):
                situation = self.situation
                if not (intents := decide(situation)):
                    return None
                spill = SpillFolder.of(self.settings, dsh_home(), self.id)
                session = Session(
                    self.mirror.header, situation, self.bodies, self.mirror.validator, spill
                )
                plan = session.plan(intents)
                # The agent would use a wrapper turn's number again, and the log would never load.
                if not plan.records or plan.records[0]["type"] == "turn/start":
                    return None
                write_spills(plan.spills)
                appended = self.host("append", {"records": plan.records})
                self.mirror.catch_up(self.host)
                if appended:
                    return session.effect(plan)
        return None

    def ask(self, turns: Sequence[Turn], max_tokens: int, *, after_context: bool) -> Reply:
        reply = self.host(
            "ask", {"turns": turns, "maxTokens": max_tokens, "afterContext": after_context}
        )
        finish = reply.get("finish") or {"kind": "error"}
        if finish["kind"] in ("error", "aborted"):
            cause = finish.get("failure", {}).get("message", finish["kind"])
            raise Refused(f"The model gave no answer ({cause}).")
        return Reply(reply["text"], finish["kind"] == "max-tokens", usage_of(reply.get("usage")))
