"""transcript and cost."""

import re
import sys
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta, tzinfo
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import click

from fold_engine.cli.options import json_option, prices_option, workers_options
from fold_engine.cli.output import over_logs, print_json, progress_bar, tell
from fold_engine.errors import FoldEngineError
from fold_engine.files import replacing
from fold_engine.formats.discovery import find_log, find_logs, read_header, with_subagents
from fold_engine.runtime.codec import to_json
from fold_engine.runtime.many import Workers
from fold_engine.runtime.replay import replay_or_salvage, source_of
from fold_projections.caption import CAPTION

if TYPE_CHECKING:
    from fold_engine.reports.cost import Grouping
    from fold_engine.reports.transcript.entries import Entry


@click.command()
@click.argument("session")
@click.option(
    "--format",
    "kind",
    type=click.Choice(["text", "markdown", "html"]),
    help="[default: text, or by the name of --output]",
)
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .md or .html file to write.",
)
@click.option("--turn", "turns", metavar="N|N-M", help="Only these turns.")
@click.option(
    "--tool", "tools", multiple=True, metavar="NAME", help="Only this tool's calls. Repeatable."
)
@click.option("--errors", is_flag=True, help="Only failures and retries.")
@click.option("--full", is_flag=True, help="Shorten nothing in the terminal.")
@json_option
def transcript(
    session: str,
    kind: str | None,
    output: Path | None,
    turns: str | None,
    tools: tuple[str, ...],
    errors: bool,
    full: bool,
    as_json: bool,
) -> None:
    """Read a whole session, with what each compaction or prune hid."""
    from fold_engine.reports.transcript import documents
    from fold_engine.reports.transcript.entries import Filter, entries_of

    chosen = Filter(_turn_range(turns) if turns else None, tools, errors)
    with progress_bar("Replaying") as progress:
        replay = replay_or_salvage(find_log(session), [CAPTION], progress=progress)
    title = replay.view(CAPTION).title or replay.header.id
    entries = _warn_if_empty(entries_of(replay, chosen))
    is_html = kind == "html" or (not kind and output and output.suffix in (".html", ".htm"))
    document = (documents.html if is_html else documents.markdown)(title, entries)
    if as_json:
        print_json(
            {
                "session": replay.header.id,
                "title": title,
                "entries": to_json(list(entries)),
                "salvage": to_json(source_of(replay).salvage),
            }
        )
    elif output:
        if read_header(output):
            raise FoldEngineError(f"{output}: this is a session log. Name another file.")
        with replacing(output) as file:
            file.writelines(part.encode() for part in document)
    elif kind in ("markdown", "html"):
        sys.stdout.buffer.writelines(part.encode() for part in document)
    else:
        from fold_engine.cli.render.transcript import show_transcript

        show_transcript(title, entries, full=full)


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option(
    "--by",
    type=click.Choice(["session", "day", "model", "project"]),
    default="session",
    show_default=True,
)
@click.option("--since", metavar="WHEN", help="A date, or a date and time, such as 2026-09-01.")
@click.option("--until", metavar="WHEN", help="As --since. A date includes that whole day.")
@click.option("--timezone", "--tz", "zone", metavar="NAME", help="Such as UTC.  [default: local]")
@prices_option
@workers_options
@json_option
def cost(
    paths: tuple[str, ...],
    by: "Grouping",
    since: str | None,
    until: str | None,
    zone: str | None,
    prices: Path | None,
    workers: Workers,
    as_json: bool,
) -> None:
    """Price sessions, and explain the dearest cache misses."""
    from fold_engine.prices import load_prices
    from fold_engine.reports.cost import Period, cost_of, spent_in

    timezone = _zone(zone) if zone else None
    start = _moment(since, timezone, 0) if since else -inf
    end = _moment(until, timezone, 1) if until else inf
    if start >= end:
        raise FoldEngineError("--since must lie before --until.")
    errors: list[dict[str, str]] = []
    logs = over_logs(workers, spent_in, find_logs(*with_subagents(paths)), errors)
    result = cost_of(logs, by, load_prices(prices), Period(start, end, timezone))
    if as_json:
        print_json(to_json(result) | {"by": by, "lower_bound": True, "errors": errors})
    else:
        from fold_engine.cli.render.cost import show_cost

        show_cost(result, by)


def _warn_if_empty(entries: Iterable["Entry"]) -> Iterator["Entry"]:
    entry = None
    for entry in entries:
        yield entry
    if entry is None:
        tell("warning: nothing in this session matches.")


def _turn_range(typed: str) -> range:
    if not (found := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", typed.strip())):
        raise FoldEngineError(f"--turn takes a number or a range such as 3-5, not {typed!r}.")
    if not (turns := range(int(found[1]), int(found[2] or found[1]) + 1)):
        raise FoldEngineError(f"--turn {typed} runs backwards. Put the earlier turn first.")
    return turns


def _zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise FoldEngineError(f"{name!r} is not a time zone. Write it as Asia/Shanghai.") from None


def _moment(typed: str, zone: tzinfo | None, days_if_a_date: int) -> float:
    try:
        moment = datetime.fromisoformat(typed.strip())
        moment += timedelta(days_if_a_date if len(typed.strip()) <= len("2026-09-01") else 0)
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp() * 1000
    except (ValueError, OverflowError):
        raise FoldEngineError(
            f"{typed!r} is not a date. Write 2026-09-01 or 2026-09-01T08:00."
        ) from None
