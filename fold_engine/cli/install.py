"""install, uninstall and doctor."""

import sys

import click

from fold_engine.actions.bridge_status import why_only_recall
from fold_engine.bridge import installer
from fold_engine.cli.options import json_option
from fold_engine.cli.output import print_json, say, tell
from fold_engine.errors import FoldEngineError
from fold_engine.formats.homes import dsh_home, expected_home
from fold_engine.runtime.codec import to_json
from fold_engine.settings import load_settings
from fold_engine.text import plural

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
    if limit := why_only_recall(dsh_home()):
        on = [name for name in on if name == "recall"]
    if as_json:
        return print_json({"patch": str(path), "on": on, "limit": to_json(limit)})
    say(f"Installed in {path}. Restart DSH if it is running.")
    if limit:
        return say(str(limit))
    say("In its web page, each conversation then has a Context tab.")
    say(f"On: {', '.join(on) or 'nothing'}. To turn on the rest:")
    for name, (is_on, key) in features.items():
        if not is_on:
            say(f"  {name:<20}fold-engine config set {key} true")
    return say(f"  {'idle truncation':<20}/truncate on HOURS, in a session")


@click.command()
@profile_option
@click.option("--unfold", is_flag=True, help="Also put back every result that fold-engine folded.")
@json_option
def uninstall(profile: str | None, unfold: bool, as_json: bool) -> None:
    """Remove fold-engine from DSH. Sessions, settings and memories stay."""
    from fold_engine.actions.uninstall_check import logs_with_stubs, unfold_everything

    paths = list(map(str, installer.uninstall(dsh_home(), profile)))
    stubs, unfolded = dict(logs_with_stubs(dsh_home())), []
    for log in list(stubs) if unfold else ():
        try:
            unfold_everything(log, load_settings())
            unfolded.append(stubs.pop(log))
        except FoldEngineError as error:
            tell(f"warning: {log}: {error}")
    if as_json:
        left = {str(log): count for log, count in stubs.items()}
        print_json({"removed_from": paths, "unfolded": sum(unfolded), "stubs_left": left})
    else:
        say(f"Removed from {', '.join(paths)}." if paths else "It was not installed.")
        if unfolded:
            say(
                f"Unfolded {plural(sum(unfolded), 'result')} in {plural(len(unfolded), 'session')}."
            )
    if stubs:
        tell(
            f"warning: {plural(sum(stubs.values()), 'stub')} in {plural(len(stubs), 'session')} "
            "would send the model to fold_recall, which goes with the plugin. To put the originals "
            "back, quit DSH and run `fold-engine uninstall --unfold`."
        )
    sys.exit(unfold and bool(stubs))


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
