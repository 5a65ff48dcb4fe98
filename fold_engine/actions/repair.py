"""Getting a session to open again: planning a repair, carrying it out, and undoing it."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from attrs import Factory, evolve, frozen

from fold_engine.actions import originals, session_file
from fold_engine.actions.emoji import mending_records
from fold_engine.actions.spill_upkeep import respill
from fold_engine.errors import FoldEngineError, Refused
from fold_engine.files import make_private_folder, replacing
from fold_engine.formats import require_dsh
from fold_engine.formats.archive import container
from fold_engine.formats.discovery import read_header
from fold_engine.formats.dsh import writer
from fold_engine.formats.dsh.audit import validate_log
from fold_engine.formats.dsh.audit.homes import HomeFault, home_faults, placed
from fold_engine.formats.dsh.branch import Branch
from fold_engine.formats.dsh.header import NEWEST_FORMAT
from fold_engine.formats.dsh.layout import cache_file, generation, root_of
from fold_engine.formats.dsh.lock import host_lock
from fold_engine.formats.dsh.repair import Rewritten, rewrite
from fold_engine.formats.dsh.survey import Stored, Survey, stored_file
from fold_engine.formats.findings import Report, SetAside
from fold_engine.formats.logfile import Fingerprint, fingerprint
from fold_engine.settings import load_settings
from fold_engine.wording import Note, note


@frozen
class Outcome:
    """`opens_now` is the verdict after these `steps`, whether they were taken or only previewed."""

    path: str
    repaired: bool = False
    opens_now: bool = False
    steps: list[Note] = Factory(list)
    set_aside: list[SetAside] = Factory(list)
    backup: str | None = None
    result: str | None = None
    error: Note | None = None
    undone: bool = False


@frozen
class _Plan:
    """`staged` becomes `target`. Every file in `found` is saved, and those but `target` then go."""

    outcome: Outcome
    session: str
    source: Path
    staged: Path
    target: Path
    found: dict[Path, Fingerprint]
    renumbered: bool


def repair(
    logs: Iterable[Path], *, apply: bool = False, output: Path | None = None
) -> list[Outcome]:
    """A log that cannot be repaired says why, and the others go on."""
    survey_of = cache(_surveyed)
    outcomes: list[tuple[Outcome, Survey | None]] = []
    handled: set[Path] = set()
    for log in map(Path.absolute, logs):
        if log in handled:
            continue
        root = root_of(log)
        survey, faults = survey_of(root) if root else (None, [])
        family = survey.family(log) if survey else []
        try:
            if header := read_header(log):
                require_dsh(log, header.agent)
            with tempfile.TemporaryDirectory(prefix="fold-engine-") as folder:
                plan = _plan(family or [stored_file(log)], survey, faults, Path(folder))
                outcome = _finished(plan, apply, output) if isinstance(plan, _Plan) else plan
            handled |= {file.path for file in family}
        except (FoldEngineError, OSError) as error:
            outcome = failed(log, error)
        outcomes.append((outcome, survey))
    left = {
        s.root: [f for f in survey_of(s.root)[1] if f.file.path not in handled]
        for _, s in outcomes
        if s
    }
    return [_among_the_rest(outcome, left[s.root]) if s else outcome for outcome, s in outcomes]


def failed(log: Path, error: FoldEngineError | OSError) -> Outcome:
    return Outcome(
        str(log),
        error=error.note
        if isinstance(error, FoldEngineError)
        else note("repair-failed", why=str(error)),
    )


def _surveyed(root: Path) -> tuple[Survey, list[HomeFault]]:
    return (survey := Survey(root)), home_faults(survey)


def _among_the_rest(outcome: Outcome, faults: list[HomeFault]) -> Outcome:
    """A sound log still does not open while a file that was not repaired stops the whole home."""
    if not (faults and outcome.opens_now):
        return outcome
    version = generation(Path(outcome.result or outcome.path).name)
    report = placed(Report(outcome.path, None, version, 0, True, True, []), faults)
    if report.opens_now:
        return outcome
    blocker = report.findings[0]
    return evolve(
        outcome,
        opens_now=False,
        error=note("blocked-by", blocker.message, path=blocker.advice.values.get("path")),
    )


def _plan(
    family: list[Stored], survey: Survey | None, faults: list[HomeFault], folder: Path
) -> _Plan | Outcome:
    found = {file.path: fingerprint(file.path) for file in family}
    rivals = [file for file in family if file.newest]
    kept = rivals[0] if len(rivals) == 1 else max(rivals, key=lambda file: _weight(file, survey))
    source, staged, home = kept.path, folder / "staged", survey.root.parent if survey else None
    report, _ = validate_log(source, first_error_only=True)
    is_astray = any(fault.file.path in found for fault in faults)
    compress = survey.compressed if survey else kept.packed or kept.compressed
    if not report.opens_now or (is_astray and kept.packed != compress):
        done = rewrite(source, staged, home=home, compress=compress)
        done = done if done.steps else evolve(done, steps=[note("reframed")])
    else:
        halves = {f.seq for f in report.findings if f.code == "lone-surrogate"}
        if not (is_astray or halves):
            return Outcome(str(source), opens_now=True)
        try:
            done = _copied(kept, staged, home, set() if is_astray else halves)
        except Refused as refusal:
            return Outcome(str(source), opens_now=True, error=refusal.note)
    target = survey.proper_path(done.header) if survey else source
    steps = [*done.steps, *_moves(source, target, family), *_cautions(done, survey)]
    if target.exists() and not any(map(target.samefile, found)):
        raise Refused(note("cannot-repair", note("place-taken", path=target)))
    staying = [f.path for f in family if _is_history(f, target)]
    found = {path: seen for path, seen in found.items() if path not in staying}
    outcome = Outcome(str(source), False, True, steps, done.set_aside, None, str(target))
    return _Plan(outcome, done.header["id"], source, staged, target, found, done.renumbered)


def _weight(file: Stored, survey: Survey | None) -> tuple[object, ...]:
    is_in_place = bool(
        survey and file.id and file.header and survey.proper_path(file.header) == file.path
    )
    return Branch(file.path).spoken, file.version or 0, is_in_place, file.path.stat().st_size


def _is_history(file: Stored, target: Path) -> bool:
    """An older generation, which the host leaves beside a log that it has upgraded."""
    is_beside = (file.path.parent, file.path.suffix) == (target.parent, target.suffix)
    is_older = (generation(file.path.name) or 0) < (generation(target.name) or 0)
    return is_beside and is_older and not file.newest


def _copied(file: Stored, staged: Path, home: Path | None, halves: set[int | None]) -> Rewritten:
    """The log's own bytes, and the events that mend any half of an emoji."""
    assert file.header
    if halves and file.version != NEWEST_FORMAT:
        raise Refused(note("emoji-in-old-format"))
    with staged.open("wb") as new:
        writer.copy_with(file.path, mending_records(file.path, halves) if halves else (), new)
    report, _ = validate_log(staged, home=home) if halves else (None, None)
    if report and not report.opens_now:
        raise Refused(note("cannot-repair", report.findings[-1].message))
    return Rewritten(
        file.header, [note("added-whole-emoji", count=len(halves))] * bool(halves), [], False
    )


def _moves(source: Path, target: Path, family: list[Stored]) -> Iterator[Note]:
    if source != target:
        yield note("moved", source=source, target=target)
    for file in family:
        if file.path != source and not _is_history(file, target):
            yield note("saved-other-copy", path=file.path)


def _cautions(done: Rewritten, survey: Survey | None) -> Iterator[Note]:
    files = survey.files if survey and done.renumbered else ()
    children = (f.header for f in files if f.newest and f.header)
    forks = sum(
        h.get("parentSession") == done.header["id"]
        and bool(h.get("isSeeded") or h.get("seedLength"))
        for h in children
    )
    if forks:
        yield note("forks-keep-numbers", count=forks)


def _finished(plan: _Plan, apply: bool, output: Path | None) -> Outcome:
    if output:
        return _write_copy(plan, output)
    if container(plan.source) != plan.source:
        raise Refused(note("repair-in-zip"))
    return _apply(plan) if apply else plan.outcome


def _write_copy(plan: _Plan, output: Path) -> Outcome:
    root = root_of(plan.source)
    copy = output / plan.target.relative_to(root.parent if root else plan.target.parents[1])
    if copy.exists() or (root and output.resolve().is_relative_to(root.resolve())):
        raise Refused(note("output-taken", path=copy))
    make_private_folder(copy.parent)
    with replacing(copy) as file:
        writer.copy_with(plan.staged, (), file)
    return evolve(plan.outcome, repaired=True, result=str(copy))


def _apply(plan: _Plan) -> Outcome:
    root, like = root_of(plan.source), plan.source.stat()
    with host_lock(plan.source, plan.target, *plan.found):
        is_new = plan.target.exists() and not any(map(plan.target.samefile, plan.found))
        if is_new or any(fingerprint(path) != seen for path, seen in plan.found.items()):
            raise Refused(note("log-moved-on"))
        stale = [
            path
            for path in [root and cache_file(root.parent, plan.session)]
            if path and path.is_file()
        ]
        files = [plan.source, *(path for path in plan.found if path != plan.source), *stale]
        backup = originals.save(files, plan.session, plan.target, plan.staged)
        for path in stale:
            path.unlink()
        writer.put(plan.staged, plan.target, like)
        for path in plan.found:
            if not path.samefile(plan.target):
                path.unlink()
    if plan.renumbered:
        forget_seqs(plan.session, plan.target)
    return evolve(plan.outcome, repaired=True, backup=str(originals.first_saved(backup)))


def forget_seqs(session: str, log: Path) -> None:
    """Our own files name events by seq too."""
    with suppress(FoldEngineError, OSError):
        session_file.drop_queue(session)
    with suppress(FoldEngineError, OSError):
        respill(log, load_settings())
