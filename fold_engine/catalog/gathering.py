"""From what a user names to the entries that count."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from attrs import frozen

from fold_engine.agents import DSH
from fold_engine.catalog import history
from fold_engine.catalog.copies import each_once, identity
from fold_engine.catalog.entries import Entry
from fold_engine.catalog.family import gone_originals, originals_of, with_subagents
from fold_engine.catalog.loading import Wanted, load
from fold_engine.errors import FoldEngineError
from fold_engine.formats.discovery import find_logs, is_folder, is_path
from fold_engine.formats.homes import Agents, NoHome, homes_of
from fold_engine.formats.walk import EVERY_AGENT, session_roots, stores_in
from fold_engine.places import typed_path
from fold_engine.runtime.projection_group import Progress
from fold_engine.runtime.workers import Workers
from fold_engine.wording import Note, note


@frozen
class Selection:
    """The sessions that are gone from `homes` count too.

    `originals` do not count. They only show which calls in the `logs` are copies.
    """

    logs: Sequence[Path]
    originals: Sequence[Path] = ()
    homes: Sequence[Path] = ()
    stores: Sequence[Path] = ()  # They hold sessions too, and cannot be read.


@frozen
class Gathered:
    """`unread` gives the error for each log that could not be read at all."""

    logs: Sequence[Path]
    entries: list[Entry]
    unread: dict[Path, str]
    warnings: list[Note]

    @property
    def errors(self) -> list[dict[str, str]]:
        return [{"path": str(path), "error": error} for path, error in self.unread.items()]


def selected(names: Sequence[str | Path], agents: Agents, *, subagents: bool = True) -> Selection:
    """A session named by its id, or as `latest`, stands for its `subagents` too."""
    alone = [log for name in names if not is_folder(name) for log in find_logs(name, agents=agents)]
    by_id = (log for name in names if not is_path(name) for log in find_logs(name, agents=agents))
    children = [child for log in by_id for child in with_subagents(log)[1:]] if subagents else []
    logs = find_logs(*names, *children, agents=agents)
    folders = [typed_path(name) for name in names if is_folder(name)]
    folders += homes_of(DSH) if DSH in agents and not names else []
    stores = [store for folder in folders for store in stores_in(folder)]
    return Selection(logs, [other for log in alone for other in originals_of(log)], (), stores)


def selected_for_a_bill(names: Sequence[str | Path], agents: Agents) -> Selection:
    """With the history of the homes that were asked about."""
    folders = [typed_path(name) for name in names if is_folder(name)]
    homes = homes_among(folders) if names else [h for agent in agents for h in homes_of(agent)]
    try:
        found = selected(names, agents)
    except NoHome:
        if not history.gone(homes, ()):
            raise
        found = Selection([])
    gone = [file for log in found.logs[:1] if not homes for file in gone_originals(log)]
    return Selection(found.logs, [*found.originals, *gone], homes, found.stores)


def homes_among(folders: Iterable[Path]) -> list[Path]:
    """Those whose sessions all lie in these folders, or which are one of them."""
    given = [folder.resolve() for folder in folders]
    known = [
        home
        for agent in EVERY_AGENT
        for home in homes_of(agent)
        for root in [*session_roots(home, [agent])[:1], home / "sessions"]
        if any(map(root.resolve().is_relative_to, given))
    ]
    return list(dict.fromkeys([*known, *given]))


def gather(
    selection: Selection, wanted: Wanted, workers: Workers, progress: Progress | None = None
) -> Gathered:
    """One log that cannot be read is an error. Among several, it is left out and named."""
    logs, found, unread = selection.logs, list[Entry](), dict[Path, str]()

    def read(paths: Sequence[Path]) -> None:
        for done, outcome in enumerate(load(paths, wanted, workers), 1):
            if progress:
                progress(done, len(paths))
            if outcome.value:
                found.append(outcome.value)
            else:
                unread[outcome.path] = str(outcome.error)

    read(logs)
    if len(logs) == 1 and unread:
        raise FoldEngineError(*unread.values())
    history.record(found)
    read(history.gone(selection.homes, (entry.header for entry in found)))
    entries, warnings = each_once(found, originals(selection, found, workers))
    warnings += [note("log-skipped", why=error) for error in unread.values()]
    unread |= {store: str(note("sqlite-store", path=store)) for store in selection.stores}
    for summary in (entry.summary for entry in entries):
        if summary.damage:
            warnings.append(note("salvaged", damage=summary.damage.statement))
        elif summary.has_gaps:
            warnings.append(note("log-has-gaps", path=summary.path))
    return Gathered(logs, entries, unread, warnings)


def originals(selection: Selection, found: Sequence[Entry], workers: Workers) -> list[Entry]:
    taken = {identity(entry.header) for entry in found} if selection.originals else set()
    entries = (done.value for done in load(selection.originals, Wanted(), workers))
    return [entry for entry in entries if entry and identity(entry.header) not in taken]
