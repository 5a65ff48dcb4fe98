"""history and history forget."""

import shutil

import click

from fold_engine.catalog import history as kept
from fold_engine.cli.options import json_option, refuse_with
from fold_engine.cli.output import print_json, say
from fold_engine.errors import FoldEngineError
from fold_engine.formats.discovery import ids_matching
from fold_engine.places import history_folder
from fold_engine.stores import forget_deleted
from fold_engine.text import plural


@click.group()
def history() -> None:
    """List or forget the usage that is kept for when logs are gone."""


@history.command("list")
@json_option
def list_sessions(as_json: bool) -> None:
    """List the sessions in the usage history."""
    headers = [header for _, header in kept.sessions() if header]
    if as_json:
        rows = [{"id": h.id, "agent": h.agent, "cwd": h.cwd, "parent": h.parent} for h in headers]
        print_json({"path": str(history_folder()), "sessions": rows})
        return
    for header in sorted(headers, key=lambda header: header.created_at):
        say(f"{header.id}  {header.agent}  {header.cwd or ''}")
    say(f"{plural(len(headers), 'session')} in {history_folder()}")


@history.command()
@click.argument("session", required=False)
@click.option("--all", "everything", is_flag=True, help="Forget every session.")
@json_option
def forget(session: str | None, everything: bool, as_json: bool) -> None:
    """Remove a session and its subagents from the usage history, for good."""
    refuse_with("--all", everything, {"SESSION": session})
    if not (session or everything):
        raise click.UsageError("Name a session by its id, or give --all.")
    headers = [header for _, header in kept.sessions() if header]
    chosen = {header.id for header in headers}
    if session:
        if len(chosen := ids_matching(session, chosen)) != 1:
            raise FoldEngineError(
                f"{session}: fits {plural(len(chosen), 'session')} in the usage history. "
                "`fold-engine history list` lists them."
            )
        while children := {h.id for h in headers if h.subagent and h.parent in chosen} - chosen:
            chosen |= children
        kept.forget(chosen)
    elif history_folder().exists():
        shutil.rmtree(history_folder())
    forget_deleted()
    if as_json:
        print_json({"forgotten": sorted(chosen)})
    else:
        say(
            f"Forgot {plural(len(chosen), 'session')}. One whose log still exists is recorded "
            "again, unless you set logs.keep_history to false."
        )
