"""A session in the usage history. It reads like a log that holds nothing but calls."""

from collections.abc import Iterable, Iterator

from attrs import asdict

from fold_engine.files import require_format
from fold_engine.formats.contract import Index, Wants
from fold_engine.formats.jsonl.log import JsonlLog
from fold_engine.formats.jsonl.rows import LEADING, Row, count, first_record, text
from fold_engine.formats.jsonl.translator import Translator, TranslatorState
from fold_engine.formats.logfile import LogFile
from fold_engine.wording import Note
from fold_projections.charges import Charge
from fold_projections.core.bodies import Preamble
from fold_projections.core.events import Header, SideCall, Terms, Usage
from fold_projections.core.jsontext import Json, dumps

FORMAT = 1

_COUNTS = ("input", "cache_read", "cache_write", "output", "cache_write_1h")


def spelled(header: Header, charges: Iterable[Charge]) -> bytes:
    """Times, models, counts, ids and the project's folder: no text, and no title."""
    first = {
        "type": "usage-history",
        "format": FORMAT,
        "agent": header.agent,
        "session": header.id,
        "parent": header.parent,
        "subagent": header.subagent,
        "project": header.cwd,
        "created_at": header.created_at,
    }
    return b"\n".join([*map(dumps, [first, *map(_call, charges)]), b""])


def _call(charge: Charge) -> Json:
    call = {"type": "call", "time": charge.time, "provider": charge.provider, "model": charge.model}
    if used := charge.usage:
        call |= {name: getattr(used, name) for name in _COUNTS}
    return (
        call | (asdict(charge.terms, recurse=False) if charge.terms else {}) | {"key": charge.key}
    )


class HistoryLog(JsonlLog):
    KNOWN_TYPES = frozenset({"usage-history", "call"})

    def __init__(self, file: LogFile) -> None:
        self.file, first = file, first_record(file)
        require_format(file.path, first.get("format"), FORMAT)
        self.header = Header(
            id=text(first.get("session")),
            format=FORMAT,
            created_at=count(first.get("created_at")),
            cwd=text(first.get("project")) or None,
            parent=text(first.get("parent")) or None,
            subagent=first.get("subagent") is True,
            agent=text(first.get("agent")),
        )

    @staticmethod
    def parts(record: Json) -> int:
        return 1

    def translator(self, wants: Wants, remembered: Json) -> Translator:
        return _Calls(wants)

    def preamble(self, seq: int, index: Index) -> Preamble:
        return Preamble()

    def broken_links(self, rows: Iterable[Row]) -> Iterator[tuple[Row, Note]]:
        return iter(())


class _Calls(Translator):
    def __init__(self, wants: Wants) -> None:
        super().__init__(wants)
        self.state = TranslatorState()

    def joins(self, group: list[Row], row: Row) -> bool:
        return False

    def translate(self, group: list[Row]) -> None:
        (row,) = group
        if row.type != "call":
            return self.carry(row)
        call = row.record
        usage = Usage(*(count(call.get(name)) for name in _COUNTS)) if "input" in call else None
        terms = Terms(
            text(call.get("tier")), text(call.get("region")), count(call.get("searches")), 0,
            count(call.get("calls", 1)),
        )  # fmt: skip
        self.state.time, key = count(call.get("time")), text(call.get("key")) or None
        model, provider = text(call.get("model")), text(call.get("provider")) or None
        return self.emit(SideCall, row, row.seq + LEADING, model, usage, key, terms, provider)
