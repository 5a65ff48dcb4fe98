"""What every list and every query needs to know of a log."""

from hashlib import blake2b
from sys import maxsize

from attrs import evolve

from fold_engine.formats.logfile import Fingerprint
from fold_engine.runtime.replay import Replay, source_of
from fold_engine.wording import Note
from fold_projections.charges import CHARGES, Charge
from fold_projections.core.events import Header
from fold_projections.core.values import record
from fold_projections.session_title import SESSION_TITLE, SessionTitle

SUMMARISED = (SESSION_TITLE, CHARGES)
KEY_BYTES = 8


@record
class Summary:
    """A log with `damage` was read as far as salvage could. One that `has_gaps` lost a line."""

    path: str
    fingerprint: Fingerprint
    header: Header
    title: SessionTitle
    last_seq: int
    tokens: int
    gauge: int
    window: int | None
    own_from: int  # The events before this seq came from its parent.
    calls: int
    billed_tokens: int
    first_time: int
    last_time: int
    # If other files may repeat its calls: a digest of each, and the seq where each one's lead
    # starts. One more seq ends the last.
    keys: str
    leads: list[int]
    damage: Note | None
    has_gaps: bool

    @property
    def may_be_short(self) -> bool:
        return self.has_gaps or self.damage is not None


def summarise(replay: Replay, fingerprint: Fingerprint, charges: list[Charge]) -> Summary:
    surface, charging, title = replay.surface, replay.view(CHARGES), replay.view(SESSION_TITLE)
    own_from = maxsize if charging.own_from is None else charging.own_from
    own = [charge for charge in charges if charge.seq >= own_from]
    keyed = own if any(charge.key for charge in own) else []
    times = [*(charge.time for charge in own), title.active_at]
    times = list(filter(None, times)) or times
    if title.title:
        from fold_projections.secrets import masked

        title = evolve(title, title=masked(title.title))
    return Summary(
        str(replay.path), fingerprint, replay.header, title, replay.as_of_seq,
        surface.total, surface.gauge, surface.route.window, own_from, len(own),
        sum(charge.usage.prompt + charge.usage.output for charge in own if charge.usage),
        min(replay.header.created_at or times[0], *times), max(times),
        "".join(map(_digest, keyed)),
        [*(charge.lead for charge in keyed), charging.lead or maxsize] if keyed else [],
        source_of(replay).damage, charging.has_gaps or replay.torn,
    )  # fmt: skip


def _digest(charge: Charge) -> str:
    if charge.key is None:
        return "00" * KEY_BYTES
    return blake2b(charge.key.encode(errors="surrogatepass"), digest_size=KEY_BYTES).hexdigest()
