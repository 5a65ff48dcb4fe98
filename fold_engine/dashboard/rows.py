"""One line's worth about each session, kept between runs so that a long list opens at once."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from fold_engine import __version__
from fold_engine.formats.discovery import read_header
from fold_engine.formats.findings import Report
from fold_engine.formats.logfile import Fingerprint
from fold_engine.prices import PriceTable
from fold_engine.reports.cost import CostRow, Period, cost_of, spent
from fold_engine.runtime import codec
from fold_engine.runtime.listing import Listed, damaged, listed
from fold_engine.runtime.replay import Replay
from fold_engine.runtime.store import STORE_ERRORS, open_store, store_path
from fold_projections.core.events import Header


@frozen
class Row:
    """As of the log that had this `fingerprint`. With none, it has not been folded yet."""

    listed: Listed
    fingerprint: Fingerprint | None = None
    cost: CostRow | None = None


@frozen
class Audit:
    report: Report
    fingerprint: Fingerprint


@frozen
class Saved:
    row: Row
    audit: Audit | None


def folded_row(replay: Replay, fingerprint: Fingerprint, prices: PriceTable) -> Row:
    return Row(
        listed(replay), fingerprint, cost_of([spent(replay)], "model", prices, Period()).total
    )


def header_row(path: Path, fingerprint: Fingerprint | None = None, error: str | None = None) -> Row:
    return Row(damaged(path, read_header(path) or Header(path.parent.name), error), fingerprint)


def load_rows(root: Path, prices: PriceTable) -> dict[str, Saved]:
    with suppress(*STORE_ERRORS, ValueError, TypeError), open_store(_path(root)) as store:
        saved = codec.decode(store.get(_key(prices)) or b"[]", list[Saved])
        return {item.row.listed.path: item for item in saved}
    return {}


def save_rows(root: Path, prices: PriceTable, rows: Iterable[Saved]) -> None:
    with suppress(*STORE_ERRORS), open_store(_path(root)) as store:
        store.commit({_key(prices): codec.encode(list(rows), list[Saved])}, keep=set())


def _path(root: Path) -> Path:
    return store_path(root).with_suffix(".rows.mdb")


def _key(prices: PriceTable) -> str:
    return f"rows/{__version__}/{prices.digest}"
