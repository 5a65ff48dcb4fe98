"""The shipped price table, and the user's own on top of it."""

import re
import tomllib
from collections.abc import Iterator
from datetime import UTC, datetime
from math import inf
from pathlib import Path
from typing import Any

from fold_engine.errors import FoldEngineError
from fold_engine.files import data_home, read_text, require_format
from fold_engine.prices.table import PriceTable, Rates, Tariff

FORMAT = 1

_SHIPPED = Path(__file__).with_name("prices.toml")
_NUMBERS = ("cache_hit", "cache_miss", "cache_write", "output", "peak_factor")
_KEYS = {"models", "from", "peak_hours", "peak_days", *_NUMBERS}
_HOURS = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)\s*-\s*([01]?\d|2[0-4]):([0-5]\d)")


def prices_path() -> Path:
    return data_home() / "prices.toml"


def load_prices(extra: Path | None = None) -> PriceTable:
    return PriceTable(*(_tariffs(path) for path in (_SHIPPED, prices_path(), extra) if path))


def _tariffs(path: Path) -> list[Tariff]:
    try:
        document = tomllib.loads(read_text(path) or "")
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise FoldEngineError(f"{path}: {error}.") from None
    require_format(path, document.pop("format", FORMAT), FORMAT)
    entries = document.pop("price", [])
    if document or type(entries) is not list or any(type(e) is not dict for e in entries):
        raise FoldEngineError(f"{path}: put each entry under a line that says [[price]].")
    tariffs: list[Tariff] = []
    for number, entry in enumerate(entries, 1):
        try:
            tariffs += _entry(entry)
        except ValueError as error:
            raise FoldEngineError(f"{path}: price {number}: {error}.") from None
    return tariffs


def _entry(entry: dict[str, Any]) -> Iterator[Tariff]:
    if unknown := entry.keys() - _KEYS:
        raise ValueError(f"{min(unknown)} is not one of {', '.join(sorted(_KEYS))}")
    entry = {"cache_write": entry.get("cache_miss"), "peak_factor": 2, "peak_days": "all"} | entry
    for key in _NUMBERS:
        if type(entry.get(key)) not in (int, float) or not 0 <= entry[key] < inf:
            raise ValueError(f"{key} must be a number, 0 or more")
    if entry["peak_days"] not in ("all", "workdays"):
        raise ValueError('peak_days must be "all" or "workdays"')
    if not (models := _texts(entry, "models")):
        raise ValueError("models must name a model")
    *rates, factor = (entry[key] for key in _NUMBERS)
    minutes = tuple(span for hours in _texts(entry, "peak_hours") for span in _minutes(hours))
    since = _moment(entry["from"]) if "from" in entry else -inf
    for model in models:
        yield Tariff(model, since, Rates(*rates), minutes, factor, entry["peak_days"] == "workdays")


def _texts(entry: dict[str, Any], key: str) -> list[str]:
    value = entry.get(key, [])
    texts = value if type(value) is list else [value]
    if any(type(text) is not str for text in texts):
        raise ValueError(f"{key} must be a list of text")
    return texts


def _minutes(hours: str) -> list[range]:
    if not (found := _HOURS.fullmatch(hours.strip())):
        raise ValueError(f'peak_hours must look like "01:00-04:00", not {hours!r}')
    start, end = (60 * int(found[i]) + int(found[i + 1]) for i in (1, 3))
    return [range(start, end)] if start <= end else [range(start, 24 * 60), range(end)]


def _moment(value: object) -> float:
    moment = datetime.fromisoformat(str(value))
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000
