"""Putting back what a repair found."""

from collections.abc import Iterable
from pathlib import Path

from attrs import evolve

from fold_engine.actions import originals
from fold_engine.actions.originals import Record
from fold_engine.actions.repair import Outcome, failed, forget_seqs
from fold_engine.errors import FoldEngineError, Refused
from fold_engine.formats.dsh import writer
from fold_engine.formats.dsh.branch import Branch
from fold_engine.formats.dsh.layout import cache_file, generation, root_of
from fold_engine.formats.dsh.lock import host_lock
from fold_engine.wording import note


def latest_repairs(logs: Iterable[Path]) -> dict[Path, tuple[Path, Record]]:
    """For each of these logs that has one. The host may have upgraded the result meanwhile."""
    newest: dict[Path, tuple[Path, Record]] = {}
    for folder, record in originals.standing():
        newest.setdefault(_place(Path(record.result)), (folder, record))
    return {log: newest[_place(log)] for log in logs if _place(log) in newest}


def undo(logs: Iterable[Path], *, apply: bool) -> list[Outcome]:
    outcomes = []
    for log, (folder, record) in latest_repairs(logs).items():
        try:
            outcomes.append(_undo(log, folder, record, apply))
        except (FoldEngineError, OSError) as error:
            outcomes.append(failed(log, error))
    return outcomes


def _undo(log: Path, folder: Path, record: Record, apply: bool) -> Outcome:
    result = Path(record.result)
    saved = {Path(o.path): originals.checked(folder, o) for o in record.originals}
    steps = [note("put-back", path=path) for path in saved]
    outcome = Outcome(str(log), steps=steps, backup=str(originals.first_saved(folder)))
    if not apply:
        _require_no_new_turns(log, record)
        return outcome
    root, like = root_of(log), log.stat()
    cached = cache_file(root.parent, record.session) if root else None
    with host_lock(log, *(path for path in saved if path != cached)):
        _require_no_new_turns(log, record)
        present = [p for p in {log.absolute(), result, cached, *saved} if p and p.is_file()]
        known = {record.result_sha256, *(original.sha256 for original in record.originals)}
        for path in present:
            if originals.sha256_of(path) not in known:
                originals.keep(folder, path)
        for path, copy in saved.items():
            writer.put(copy, path, like)
        for path in present:
            if not any(map(path.samefile, saved)):
                path.unlink()
        originals.write_record(folder, evolve(record, undone=True))
    forget_seqs(record.session, next(iter(saved)))
    return evolve(outcome, undone=True)


def _require_no_new_turns(log: Path, record: Record) -> None:
    if (added := Branch(log).spoken - record.spoken) > 0:
        raise Refused(note("undo-would-drop", count=added))


def _place(log: Path) -> Path:
    return log.resolve() if generation(log.name) is None else log.parent.resolve()
