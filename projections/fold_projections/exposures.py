"""A row wherever a secret enters the context, and for each request that carried any.

A secret is known only by a hash, under the key that is this projection's setting.
"""

import re
from collections.abc import Iterable
from hashlib import blake2b

from attrs import Factory, evolve

from fold_projections.core import events as e
from fold_projections.core.contract import Projection
from fold_projections.core.marks import OUR_PREFIX
from fold_projections.core.values import record
from fold_projections.secrets import Secret, find_secrets
from fold_projections.secrets.values import is_example, looks_random

_NAME_BEFORE = re.compile(r"""(?<![\w.-])([A-Za-z_][A-Za-z_.-]{1,39})\\?["']?\s*[=:]\s*\\?["']?$""")
_WORD = re.compile(r"""[^\s"'`=:,;()<>\[\]{}\\]{8,}""")
_SHOWN_CHARS, _LONG_ENOUGH_TO_SHOW = 4, 24
_REMEMBERED = 1000


@record
class Found:
    id: str
    kind: str
    hint: str


@record
class Exposure:
    """A message in which secrets were `found`, or a request that `sent` some to its `source`.

    The last row of a log has those that are still `held` in the context.
    """

    seq: int
    time: int
    source: str | None
    found: tuple[Found, ...] = ()
    sent: tuple[str, ...] = ()
    held: tuple[str, ...] = ()


@record
class Watching:
    key: str
    holders: dict[int, tuple[str, ...]] = Factory(dict)  # By each node's seq.
    left: dict[int, tuple[str, ...]] = Factory(dict)  # Nodes of a branch that may return.
    known: dict[str, int] = Factory(dict)  # The length of each, to find it again without its name.
    summarised_by: str | None = None
    has_failed: bool = False  # Whether the latest try is already counted.
    time: int = 0


def init(header: e.Header, key: str) -> Watching:
    return Watching(key)


def apply(state: Watching, event: e.Event) -> Watching:
    if isinstance(event, e.Message):
        found = _in_message(state, event)
        if not (found or state.holders):
            return state
        gone = {node.seq for node in event.removed}
        holders = {seq: ids for seq, ids in state.holders.items() if seq not in gone}
        holders |= {event.seq: tuple(found)} if found else {}
        lengths = {name: length for name, (_, length) in found.items() if length}
        known = (
            dict(list((state.known | lengths).items())[-_REMEMBERED:]) if lengths else state.known
        )
        left, summarised_by = ({}, None) if event.compaction else (state.left, state.summarised_by)
        return Watching(state.key, holders, left, known, summarised_by, False, event.time)
    if isinstance(event, e.Rollback) and (state.holders or state.left):
        both = state.holders | state.left
        back = {node.seq for node in event.restored} | (state.holders.keys() - event.dropped)
        holders = {seq: ids for seq, ids in both.items() if seq in back}
        return evolve(state, holders=holders, left={s: i for s, i in both.items() if s not in back})
    if (
        isinstance(event, e.Summary)
        and state.holders
        and (event.called_model or event.unlogged_call)
    ):
        return evolve(state, summarised_by=event.provider or event.surface.route.provider or "")
    if isinstance(event, e.Attempt | e.Retry) and state.has_failed != isinstance(event, e.Attempt):
        return evolve(state, has_failed=not state.has_failed)
    return state


def emit(state: Watching, event: e.Event) -> list[Exposure]:
    rows, provider = [], event.surface.route.provider
    if state.holders and _is_a_request(state, event):
        rows.append(Exposure(event.seq, event.time, provider, sent=_ids(state.holders.values())))
    if not isinstance(event, e.Message):
        return rows
    if event.compaction and state.summarised_by is not None:
        # A host sends what it replaces. A handoff is written with the whole context.
        seqs = (
            state.holders
            if event.compaction.startswith(OUR_PREFIX)
            else [n.seq for n in event.removed]
        )
        if sent := _ids(state.holders.get(seq, ()) for seq in seqs):
            rows.append(Exposure(event.seq, event.time, state.summarised_by, sent=sent))
    if found := _in_message(state, event):
        call = event.surface.calls.get(event.call_id) if isinstance(event, e.ToolResult) else None
        source = call[0] if call else event.category
        rows.append(Exposure(event.seq, event.time, source, tuple(f for f, _ in found.values())))
    return rows


def pending(state: Watching) -> list[Exposure]:
    held = _ids(state.holders.values())
    return [Exposure(max(state.holders), state.time, None, held=held)] if held else []


def _is_a_request(state: Watching, event: e.Event) -> bool:
    """One that failed was received all the same."""
    match event:
        case e.Answer(copy=None) | e.Attempt() | e.SideCall(has_context=True):
            return True
        case e.Retry() | e.TurnEnd(reason="error"):
            return not state.has_failed
    return False


def _ids(groups: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(sorted({name for group in groups for name in group}))


def _in_message(state: Watching, message: e.Message) -> dict[str, tuple[Found, int]]:
    """Each with its length, if it is random enough to be looked for again."""
    text, found = message.body.readable, {}
    if lengths := set(state.known.values()):
        for word in {word.rstrip(".") for word in _WORD.findall(text)}:
            if len(word) in lengths and (name := _hash(state.key, word)) in state.known:
                found[name] = (Found(name, "", ""), len(word))
    for secret in find_secrets(text):
        if not is_example(value := text[secret.start : secret.end]):
            name = _hash(state.key, value)
            length = len(value) * looks_random(value, 8)
            found[name] = (Found(name, secret.kind, _hint(text, secret)), length)
    return dict(sorted(found.items()))


def _hash(key: str, value: str) -> str:
    """A key's line ends are spelled otherwise in a call's arguments than in a file."""
    plain = "".join(value.replace("\\n", "").split()).encode(errors="replace")
    return blake2b(plain, digest_size=8, key=bytes.fromhex(key)).hexdigest()


def _hint(text: str, secret: Secret) -> str:
    """Its name, and the first characters of a long one: those mostly say who issued it."""
    named = _NAME_BEFORE.search(text, max(0, secret.start - 50), secret.start)
    is_long = secret.end - secret.start >= _LONG_ENOUGH_TO_SHOW
    start = text[secret.start : secret.start + _SHOWN_CHARS * is_long]
    return f"{named[1]}={start}…" if named else f"{start}…"


EXPOSURES: Projection[Watching, Watching] = Projection(
    name="exposures",
    state=Watching,
    reads=(e.Message, e.Rollback, e.Summary, e.Attempt, e.Retry, e.SideCall, e.TurnEnd),
    init=init,
    apply=apply,
    settings="",
    emit=emit,
    pending=pending,
    row=Exposure,
)
