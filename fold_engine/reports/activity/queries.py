"""What one log says of its files, commands and secrets. All text in the answers is masked."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

from attrs import evolve

from fold_engine.catalog.entries import Entry, Query
from fold_engine.files import make_private_folder, read_text, replacing
from fold_engine.places import data_home
from fold_engine.reports.activity.risks import risks_of
from fold_engine.reports.masking import Masker, masker_of
from fold_engine.runtime.replay import Source
from fold_engine.text import digest
from fold_projections.core.bodies import Action, Operation
from fold_projections.core.contract import AnyProjection
from fold_projections.core.values import record
from fold_projections.exposures import EXPOSURES, Exposure
from fold_projections.secret_places import SECRET_PLACES
from fold_projections.tool_effects import COMMANDS, FILES, Effect, operations_of

_APPROVALS = {True: "approved", False: "refused", None: None}
_KEY_BYTES = 32
_LOOKED_UP_AT_ONCE = 500


@record
class FileRow:
    """`failed` is None if the call got no result."""

    session: str
    seq: int
    time: int
    path: str
    action: Action
    added: int
    removed: int
    failed: bool | None
    tool: str
    approval: str | None


@record
class CommandRow:
    session: str
    seq: int
    time: int
    command: str
    folder: str | None
    exit_code: int | None
    duration_ms: int | None
    failed: bool | None
    tool: str
    approval: str | None
    risks: list[str]


@record
class SecretRow:
    """One secret in one log. `seq` is where it came in, and `last_sent` an epoch in ms."""

    session: str
    seq: int
    time: int
    id: str
    kind: str
    hint: str
    source: str
    is_inherited: bool
    providers: list[str]
    requests: int = 0
    last_sent: int | None = None
    in_context: bool = False


def files_query() -> Query[list[FileRow]]:
    return Query("files", list[FileRow], _files, [FILES])


def commands_query() -> Query[list[CommandRow]]:
    return Query("commands", list[CommandRow], _commands, [COMMANDS, SECRET_PLACES])


def secrets_query() -> Query[list[SecretRow]]:
    exposures = evolve(EXPOSURES, settings=_key())
    answer = partial(_secrets, exposures)
    return Query("secrets", list[SecretRow], answer, [exposures], digest(exposures.settings))


def with_text(source: Source, effects: Iterable[Effect]) -> Iterator[tuple[Effect, Operation]]:
    """Not yet masked. Without an index, each lookup starts at the top of the log."""
    rest = iter(effects)
    while some := list(islice(rest, _LOOKED_UP_AT_ONCE if source.index else None)):
        events = source.events(seq for effect in some for seq in (effect.seq, effect.call_seq))
        for effect in some:
            operations = operations_of(events.get(effect.call_seq), events.get(effect.seq))
            yield effect, [*operations[effect.index :], Operation(effect.action, "")][0]


def masker_of_entry(entry: Entry) -> Masker:
    return masker_of(entry.source, [row for _, row, _ in entry.marked_rows(SECRET_PLACES)])


def file_row(entry: Entry, effect: Effect) -> FileRow:
    place = (entry.header.id, effect.seq, effect.time, effect.path or "", effect.action)
    sizes = (0, 0) if effect.failed else (effect.added, effect.removed)
    return FileRow(*place, *sizes, effect.failed, effect.tool, _APPROVALS[effect.granted])


def _files(entry: Entry) -> list[FileRow]:
    return [file_row(entry, effect) for effect in entry.rows(FILES)]


def _commands(entry: Entry) -> list[CommandRow]:
    header, mask = entry.header, masker_of_entry(entry)
    return [
        CommandRow(
            header.id, ran.seq, ran.time, mask(operation.subject), ran.path, ran.exit_code,
            ran.duration_ms, ran.failed, ran.tool, _APPROVALS[ran.granted],
            risks_of(operation.subject, ran.path, header.cwd),
        )
        for ran, operation in with_text(entry.source, entry.rows(COMMANDS))
    ]  # fmt: skip


def _secrets(exposures: AnyProjection, entry: Entry) -> list[SecretRow]:
    rows, active = dict[str, SecretRow](), set[str]()
    row: Exposure
    for _, row, counts in entry.marked_rows(exposures):
        for found in row.found:
            place = (entry.header.id, row.seq, row.time, found.id, found.kind, found.hint)
            rows.setdefault(
                found.id, SecretRow(*place, row.source or "", not entry.owns(row.seq), [])
            )
            active |= {found.id} if counts else set()
        for name in row.sent if counts else ():
            known, provider = rows[name], row.source or "(unknown)"
            providers = list(dict.fromkeys([*known.providers, provider]))
            rows[name] = evolve(
                known, providers=providers, requests=known.requests + 1, last_sent=row.time
            )
            active.add(name)
        rows |= {name: evolve(rows[name], in_context=True) for name in row.held}
    return [row for name, row in rows.items() if name in active or entry.covers(row.time)]


def _key() -> str:
    """It stays on this machine, so that a secret's id says nothing to anybody else."""
    path = data_home() / "secrets.key"
    with suppress(ValueError):
        if len(bytes.fromhex(kept := read_text(path) or "")) == _KEY_BYTES:
            return kept.strip()
    key = secrets.token_hex(_KEY_BYTES)
    with suppress(OSError), replacing(make_private_folder(path.parent) / path.name) as file:
        file.write(key.encode())
    return key
