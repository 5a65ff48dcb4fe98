"""The audits of served sessions, kept between runs."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from fold_engine.formats.findings import Report
from fold_engine.formats.logfile import Fingerprint
from fold_engine.runtime import codec
from fold_engine.runtime.edition import edition
from fold_engine.runtime.own_stores import open_own_store
from fold_engine.runtime.store import STORE_ERRORS


@frozen
class Audit:
    report: Report
    fingerprint: Fingerprint


def load_audits(root: Path) -> dict[str, Audit]:
    with suppress(*STORE_ERRORS), open_own_store(root, "audits") as store:
        saved = codec.decode(store.get(edition()) or b"[]", list[Audit])
        return {audit.report.path: audit for audit in saved}
    return {}


def save_audits(root: Path, audits: Iterable[Audit]) -> None:
    with suppress(*STORE_ERRORS), open_own_store(root, "audits") as store:
        store.commit({edition(): codec.encode(list(audits), list[Audit])}, store.keys())
