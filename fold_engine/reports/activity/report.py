"""The activity of many logs: filtered, merged and summed up."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from attrs import asdict, frozen

from fold_engine.catalog.entries import Entry, Query
from fold_engine.catalog.history import home_of_entry
from fold_engine.catalog.queries import ask_each
from fold_engine.cost.periods import Period
from fold_engine.reports.activity import queries
from fold_engine.reports.activity.queries import CommandRow, FileRow, SecretRow
from fold_engine.runtime.workers import Workers
from fold_projections.core.jsontext import Json
from fold_projections.operations import is_on_windows
from fold_projections.tool_effects import FILES

QUERIES: Mapping[str, Callable[[], Query[Any]]] = {
    "files": queries.files_query,
    "commands": queries.commands_query,
    "secrets": queries.secrets_query,
}
_TOP = 5


@frozen
class Filters:
    path: str = ""
    text: str = ""
    failed: bool = False
    risky: bool = False

    def keeps(self, row: FileRow | CommandRow | SecretRow) -> bool:
        if isinstance(row, SecretRow):
            return True
        if self.failed and not row.failed:
            return False
        if isinstance(row, FileRow):
            return not self.path or is_match(row.path, self.path)
        return self.text.casefold() in row.command.casefold() and bool(row.risks or not self.risky)


@frozen
class Activity:
    """Rows by subject, oldest first. `unread` gives the error for each log that has none."""

    rows: dict[str, list[Json]]
    unread: dict[str, str]


def is_match(path: str, pattern: str) -> bool:
    """A pattern fits a whole path or its end, and all that lies in a folder that it fits."""
    if is_on_windows(path):
        path, pattern = path.casefold(), pattern.casefold()
    path, pattern = (
        path.replace("\\", "/"),
        pattern.replace("\\", "/").removeprefix("./").rstrip("/"),
    )
    if f"/{pattern}/" in f"/{path}/":  # Brackets are common in real names.
        return True
    spellings = {pattern, pattern.replace("**/", "")}
    return any(
        fnmatchcase(path, f"{a}{p}{b}") for p in spellings for a in ("", "*/") for b in ("", "/*")
    )


def activity_of(
    entries: Sequence[Entry],
    subjects: Iterable[str],
    period: Period,
    chosen: Filters,
    workers: Workers,
) -> Activity:
    found, unread = dict[str, list[Json]](), dict[str, str]()
    for subject in subjects:
        rows: list[Json] = []
        for entry, outcome in ask_each(entries, QUERIES[subject](), workers, period.bounds):
            if outcome.error is not None:
                unread[entry.summary.path] = outcome.error
            elif kept := list(filter(chosen.keeps, outcome.value or ())):
                about = _about(entry)
                rows += [asdict(row, recurse=False) | about for row in kept]
        rows.sort(key=lambda row: (row["time"], row.get("is_inherited", False), row["seq"]))
        found[subject] = _each_secret_once(rows) if subject == "secrets" else rows
    return Activity(found, unread)


def with_diffs(rows: Sequence[Json], entries: Sequence[Entry]) -> list[Json]:
    """Each row of a file that changed gains its `diff`, and the `prompt` that led to it."""
    wanted = {(row["log"], row["seq"], row["path"]) for row in rows if row["action"] != "read"}
    details, logs = {}, {log for log, _, _ in wanted}
    for entry in (entry for entry in entries if entry.summary.path in logs):
        log, mask = entry.summary.path, queries.masker_of_entry(entry)
        effects = [one for one in entry.rows(FILES) if (log, one.seq, one.path) in wanted]
        prompts = entry.source.messages({one.prompt_seq for one in effects} - {None})
        for effect, operation in queries.with_text(entry.source, effects):
            prompt = prompts.get(-1 if effect.prompt_seq is None else effect.prompt_seq)
            details[log, effect.seq, effect.path] = {
                "diff": mask(operation.diff),
                "prompt": prompt and mask(prompt.body.readable),
                "prompt_seq": effect.prompt_seq,
            }
    return [row | details.get((row["log"], row["seq"], row["path"]), {}) for row in rows]


def summary_of(rows: Mapping[str, Sequence[Json]]) -> Json:
    files, commands = rows["files"], rows["commands"]
    changes = [row for row in files if row["action"] != "read" and row["failed"] is False]
    paths = Counter(row["path"] for row in changes)
    return {
        "sessions": len({row["log"] for row in (*files, *commands)}),
        "files": {
            "changed": len(paths),
            "read": len({row["path"] for row in files if row["action"] == "read"}),
            "added": sum(row["added"] for row in changes),
            "removed": sum(row["removed"] for row in changes),
            "most_changed": [{"path": path, "changes": n} for path, n in paths.most_common(_TOP)],
        },
        "commands": {
            "count": len(commands),
            "failed": sum(bool(row["failed"]) for row in commands),
            "refused": sum(row["approval"] == "refused" for row in commands),
            "risky": sum(bool(row["risks"]) for row in commands),
            "latest_risky": [row for row in commands if row["risks"]][-_TOP:],
        },
        "secrets": list(rows["secrets"]),
    }


def _about(entry: Entry) -> Json:
    header = entry.header
    return {
        "agent": header.agent,
        "project": header.cwd,
        "home": home_of_entry(entry),
        "log": entry.summary.path,
    }


def _each_secret_once(rows: Iterable[Json]) -> list[Json]:
    """Where it first came in, with the `sessions` that hold it, and those that still send it."""
    merged: dict[str, Json] = {}
    for row in rows:
        start = {"providers": [], "requests": 0, "sessions": [], "in_context": []}
        first = merged.setdefault(row["id"], row | start)
        first["providers"] = list(dict.fromkeys([*first["providers"], *row["providers"]]))
        first["requests"] += row["requests"]
        first["last_sent"] = max(filter(None, (first["last_sent"], row["last_sent"])), default=None)
        first["sessions"].append(row["session"])
        first["in_context"] += [row["session"]] * row["in_context"]
        first.pop("is_inherited", None)
    return list(merged.values())
