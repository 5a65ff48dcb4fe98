"""Where a fork's copy of its parent ends. The parent's file is not needed."""

import re

from attrs import frozen

from fold_engine.formats.codex.records import payload_of
from fold_engine.formats.jsonl.rows import Row, text
from fold_projections.core.jsontext import Json

_TIME_ORDERED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-")
_COPYING_MS = 1000  # Copies get new timestamps, in one burst.


@frozen
class Fork:
    session: str
    first_ordinal: int | None

    @classmethod
    def of(cls, meta: Json) -> "Fork | None":
        ordinal = meta.get("subagent_history_start_ordinal")
        if type(ordinal) is int or meta.get("forked_from_id"):
            return cls(text(meta.get("id")), ordinal if type(ordinal) is int else None)
        return None

    def owns(self, row: Row) -> bool | None:
        """None if the row does not say."""
        if self.first_ordinal is not None and type(ordinal := row.record.get("ordinal")) is int:
            return ordinal >= self.first_ordinal
        turn = text(payload_of(row.record).get("turn_id"))
        if _TIME_ORDERED_ID.match(turn) and _TIME_ORDERED_ID.match(self.session):
            return turn[:13] >= self.session[:13]
        return None


def follows_a_pause(row: Row, previous_time: int) -> bool:
    return previous_time > 0 and row.time - previous_time >= _COPYING_MS
