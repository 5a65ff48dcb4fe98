"""memory list, add, edit, forget, export and extract."""

from pathlib import Path

import click
from attrs import evolve

from fold_engine.actions.memory_extraction import draw_memories
from fold_engine.cli.options import json_option
from fold_engine.cli.output import print_json, say, tell
from fold_engine.formats.discovery import find_log
from fold_engine.recall import extraction, journal
from fold_engine.runtime.codec import to_json
from fold_engine.settings import load_settings
from fold_engine.text import local_time, one_line
from fold_projections.memory import KINDS, Entry, Kind


@click.group()
def memory() -> None:
    """Manage what carries from one session to the next."""


@memory.command("list")
@json_option
def list_(as_json: bool) -> None:
    """Show every entry."""
    _show(list(journal.read().entries.values()), as_json, "There are no memories.")


@memory.command()
@click.argument("text")
@click.option("--type", "kind", type=click.Choice(KINDS), default="fact", show_default=True)
@click.option(
    "--project",
    type=click.Path(file_okay=False, resolve_path=True),
    help="The folder that it is about.  [default: every project]",
)
@json_option
def add(text: str, kind: Kind, project: str | None, as_json: bool) -> None:
    """Write an entry yourself."""
    if project and not Path(project).is_dir():
        tell(f"warning: {project}: there is no such folder here.")
    repository, branch = extraction.git_place(project)
    entry = evolve(journal.new_entry(kind, text), cwd=project, repository=repository, branch=branch)
    _show(journal.add([entry]), as_json, "That is already there.")


@memory.command()
@click.argument("name", metavar="ID")
@click.argument("text")
@click.option("--type", "kind", type=click.Choice(KINDS))
@json_option
def edit(name: str, text: str, kind: Kind | None, as_json: bool) -> None:
    """Change an entry's text."""
    journal.edit(name, text, kind)
    _show([journal.read().entries[name]], as_json, "")


@memory.command()
@click.argument("names", nargs=-1, required=True, metavar="ID...")
@json_option
def forget(names: tuple[str, ...], as_json: bool) -> None:
    """Delete entries, with every earlier version."""
    journal.forget(names)
    tell(f"warning: {journal.FORGET_WARNING}")
    if as_json:
        print_json({"forgotten": names})
    else:
        say(f"Forgot {', '.join(names)}.")


@memory.command()
def export() -> None:
    """Print every entry as JSON Lines."""
    for entry in journal.read().entries.values():
        print_json(to_json(entry))


@memory.command()
@click.argument("session")
@json_option
def extract(session: str, as_json: bool) -> None:
    """Draw memories from a session. Calls a model once for each new turn."""
    _show(draw_memories(find_log(session), load_settings()), as_json, "Nothing new to remember.")


def _show(entries: list[Entry], as_json: bool, if_none: str) -> None:
    if as_json:
        print_json({"entries": to_json(entries)})
        return
    for entry in entries:
        origin = (
            f"by {entry.model or 'you'}, {local_time(entry.time)}, {entry.cwd or 'every project'}"
        )
        say(f"{entry.id}  {entry.kind}: {one_line(entry.text)}  ({one_line(origin)})")
    if not entries:
        say(if_none)
