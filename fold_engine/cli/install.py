"""install, uninstall and doctor."""

import sys

import click

from fold_engine.bridge import installer
from fold_engine.cli.options import json_option
from fold_engine.cli.output import print_json, say
from fold_engine.formats.homes import dsh_home, expected_home
from fold_engine.runtime.codec import to_json
from fold_engine.settings import load_settings

profile_option = click.option("--profile", metavar="NAME", help="Only this DSH profile.")


@click.command()
@profile_option
@json_option
def install(profile: str | None, as_json: bool) -> None:
    """Run fold-engine inside DSH."""
    settings = load_settings()
    path = installer.install(expected_home(), profile)
    features = {
        "folding": (settings.fold.auto, "fold.auto"),
        "fold on arrival": (settings.arrival.enabled, "arrival.enabled"),
        "recall": (settings.tools.recall, "tools.recall"),
        "handoff compaction": (settings.compact.auto, "compact.auto"),
        "memory extraction": (settings.memory.extract, "memory.extract"),
        "memory injection": (settings.memory.inject, "memory.inject"),
    }
    on = [name for name, (is_on, _) in features.items() if is_on]
    if as_json:
        return print_json({"patch": str(path), "on": on})
    say(f"Installed in {path}. Restart DSH if it is running.")
    say(f"On: {', '.join(on) or 'nothing'}. To turn on the rest:")
    for name, (is_on, key) in features.items():
        if not is_on:
            say(f"  {name:<20}fold-engine config set {key} true")
    return say(f"  {'idle truncation':<20}/truncate on HOURS, in a session")


@click.command()
@profile_option
@json_option
def uninstall(profile: str | None, as_json: bool) -> None:
    """Remove fold-engine from DSH. Sessions, settings and memories stay."""
    paths = list(map(str, installer.uninstall(dsh_home(), profile)))
    if as_json:
        print_json({"removed_from": paths})
    else:
        say(f"Removed from {', '.join(paths)}." if paths else "It was not installed.")


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check the installation, the host, the settings and the cache."""
    from fold_engine.bridge.doctor import examine

    checks = list(examine(dsh_home()))
    if as_json:
        print_json({"checks": to_json(checks)})
    else:
        say("\n".join(f"{check.verdict:<8}{check.name}: {check.detail}" for check in checks))
    sys.exit(any(check.verdict == "error" for check in checks))
