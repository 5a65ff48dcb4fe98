"""A transcript in the terminal."""

from collections.abc import Iterable
from textwrap import indent

import click

from fold_engine.reports.transcript.documents import by_turn, facts
from fold_engine.reports.transcript.entries import Entry
from fold_engine.text import one_line, plural, printable

_COLOURS = {"prompt": "green", "answer": "yellow", "tool": "blue", "cut": "magenta"}
_WHOLE_KINDS = ("prompt", "answer", "error", "retry")
_SHORT_LINES, _SHORT_CHARS = 4, 400


def show_transcript(title: str, entries: Iterable[Entry], *, full: bool) -> None:
    click.secho(one_line(title), bold=True)
    for heading, entry in by_turn(entries):
        if heading:
            click.secho(f"\n{heading}", bold=True)
        colour = "red" if entry.error else _COLOURS.get(entry.kind)
        click.echo(
            click.style(one_line(entry.title), colour) + click.style(f"  {facts(entry)}", dim=True)
        )
        _body(entry.text, whole=full or entry.kind in _WHOLE_KINDS)
        for aside in entry.asides:
            if full:
                click.secho(f"  {one_line(aside.title)}:", dim=True)
                _body(aside.text, whole=True)
            elif entry.kind == "cut":
                click.secho(f"  {one_line(aside.title)}: {one_line(aside.text[:70])}", dim=True)


def _body(text: str, *, whole: bool) -> None:
    shown = text if whole else "\n".join(text[:_SHORT_CHARS].split("\n")[:_SHORT_LINES])
    if shown:
        click.echo(indent(printable(shown.rstrip()), "    "))
    if left := len(text.rstrip()[len(shown) :]):
        click.secho(f"    … {plural(left, 'more character')} (--full shows them)", dim=True)
