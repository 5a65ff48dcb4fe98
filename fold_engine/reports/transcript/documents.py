"""A transcript as Markdown, or as one HTML file with no script and nothing to fetch."""

import re
from collections.abc import Iterable, Iterator
from html import escape
from itertools import groupby

from fold_engine.reports.transcript.entries import Entry
from fold_engine.text import local_time, one_line, printable

_CLOSED_KINDS = ("system", "injection", "reasoning", "tool")

_HEAD = """<!doctype html>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h2 { font-size: 1rem; margin-top: 2rem; border-bottom: 1px solid #8884 }
details { margin: .4rem 0; padding: .1rem .7rem; border-left: 3px solid #8886 }
summary { cursor: pointer; overflow-wrap: anywhere }
small { opacity: .65 }
pre { white-space: pre-wrap; overflow-wrap: anywhere; margin: .3rem 0; font-size: .85rem }
.prompt > pre, .answer > pre { font: inherit }
.prompt { border-color: #2a9d5c; background: #2a9d5c14 }
.answer { border-color: #d99a20 } .tool { border-color: #3b82d6 } .cut { border-color: #a355d6 }
.failed { border-color: #d64545; background: #d6454514 }
</style>
"""


def facts(entry: Entry) -> str:
    duration = [] if entry.duration_ms is None else [f"{entry.duration_ms / 1000:.2f} s"]
    return ", ".join(
        [f"#{entry.seq}", *duration, *["failed"] * (entry.error and entry.kind == "tool")]
    )


def by_turn(entries: Iterable[Entry]) -> Iterator[tuple[str | None, Entry]]:
    """Each entry, and the heading above it if it opens a turn."""
    for turn, group in groupby(entries, lambda entry: entry.turn):
        for index, entry in enumerate(group):
            yield None if index else f"Turn {turn}, {local_time(entry.time)}", entry


def markdown(title: str, entries: Iterable[Entry]) -> Iterator[str]:
    yield f"# {_inline(title)}\n"
    for heading, entry in by_turn(entries):
        if heading:
            yield f"\n## {heading}\n"
        yield f"\n**{_inline(entry.title)}** ({facts(entry)})\n{_fenced(entry.text)}"
        for aside in entry.asides:
            yield f"\n*{_inline(aside.title)}*\n{_fenced(aside.text)}"


def html(title: str, entries: Iterable[Entry]) -> Iterator[str]:
    yield f"{_HEAD}<title>{_markup(title)}</title>\n<h1>{_markup(title)}</h1>\n"
    for heading, entry in by_turn(entries):
        if heading:
            yield f"<h2>{heading}</h2>\n"
        is_open = " open" if entry.error or entry.kind not in _CLOSED_KINDS else ""
        yield f'<details class="{entry.kind}{" failed" * entry.error}"{is_open}>'
        yield f"<summary>{_markup(entry.title)} <small>{facts(entry)}</small></summary>"
        yield f"<pre>{_markup(entry.text)}</pre>"
        for aside in entry.asides:
            yield f"<details><summary>{_markup(aside.title)}</summary>"
            yield f"<pre>{_markup(aside.text)}</pre></details>"
        yield "</details>\n"


def _markup(text: str) -> str:
    return escape(printable(text))


def _inline(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&|~$#!]", r"\\\g<0>", one_line(text))


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"\n{fence}\n{printable(text)}\n{fence}\n" if text else ""
