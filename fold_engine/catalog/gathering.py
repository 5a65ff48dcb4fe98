"""From what a user names to the entries that count."""

from collections.abc import Sequence
from pathlib import Path

from attrs import frozen

from fold_engine.catalog.copies import each_once
from fold_engine.catalog.entries import Entry
from fold_engine.catalog.family import with_subagents
from fold_engine.catalog.loading import Wanted, load
from fold_engine.errors import FoldEngineError
from fold_engine.formats.discovery import find_logs, is_path
from fold_engine.formats.homes import Agents
from fold_engine.runtime.projection_group import Progress
from fold_engine.runtime.workers import Workers
from fold_engine.wording import Note, note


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


def logs_with_subagents(names: Sequence[str | Path], agents: Agents) -> list[Path]:
    """A session named by its id, or as `latest`, stands for its subagents too."""
    named = (
        [name]
        if is_path(name)
        else [member for log in find_logs(name, agents=agents) for member in with_subagents(log)]
        for name in names
    )
    return find_logs(*(name for group in named for name in group), agents=agents)


def gather(
    logs: Sequence[Path], wanted: Wanted, workers: Workers, progress: Progress | None = None
) -> Gathered:
    """One log that cannot be read is an error. Among several, it is left out and named."""
    found, unread = [], {}
    for done, outcome in enumerate(load(logs, wanted, workers), 1):
        if progress:
            progress(done, len(logs))
        if outcome.value:
            found.append(outcome.value)
        elif len(logs) == 1:
            raise FoldEngineError(outcome.error)
        else:
            unread[outcome.path] = str(outcome.error)
    entries, warnings = each_once(found)
    warnings += [note("log-skipped", why=error) for error in unread.values()]
    for summary in (entry.summary for entry in entries):
        if summary.damage:
            warnings.append(note("salvaged", damage=summary.damage.statement))
        elif summary.has_gaps:
            warnings.append(note("log-has-gaps", path=summary.path))
    return Gathered(logs, entries, unread, warnings)
