"""One line's JSON, unless it is JSON that no agent writes."""

import json
from math import isinf
from typing import Any

import orjson

from fold_engine.wording import Note, note
from fold_projections.core.jsontext import loads


class Altered(ValueError):
    """JavaScript reads such a line, but not as whoever changed it meant."""

    def __init__(self, why: Note) -> None:
        super().__init__(why)
        self.note = why


def parse(line: bytes) -> Any:
    """As `loads`, or raises `Altered`."""
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError:
        record = loads(line)
    numbers: list[str] = []
    try:
        json.loads(line.decode(), parse_int=numbers.append, parse_float=numbers.append)
    except UnicodeDecodeError:
        raise Altered(note("log-not-utf-8")) from None
    if any(isinf(float(number)) for number in numbers):
        raise Altered(note("number-too-large"))
    return record


def alteration(line: bytes) -> Note | None:
    try:
        parse(line)
    except ValueError as error:
        return error.note if isinstance(error, Altered) else None
    return None
