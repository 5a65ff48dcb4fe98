"""config show, get, set and reset."""

import click

from fold_engine.cli.output import json_option, print_json, say
from fold_engine.settings.file import load_settings, save_settings, settings_path
from fold_engine.settings.options import option_named, options
from projections.core.jsontext import dumps


@click.group()
def config() -> None:
    """Show and change settings."""


@config.command()
@json_option
def show(as_json: bool) -> None:
    """List every setting. A * marks what differs from the default."""
    settings = load_settings()
    values = {key: option.read(settings) for key, option in options().items()}
    changed = [key for key, option in options().items() if values[key] != option.default]
    if as_json:
        print_json({"path": str(settings_path()), "settings": values, "changed": changed})
        return
    say(f"# {settings_path()}")
    for key, option in options().items():
        note = f" (default {_spelled(option.default)})" if key in changed else ""
        line = f"{'*' if key in changed else ' '} {key} = {_spelled(values[key])}"
        say(f"{line:<42} # {option.doc}{note}")


@config.command()
@click.argument("key")
@json_option
def get(key: str, as_json: bool) -> None:
    """Print one setting."""
    value = option_named(key).read(load_settings())
    if as_json:
        print_json({"key": key, "value": value})
    else:
        say(value if isinstance(value, str) else _spelled(value))


@config.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("key")
@click.argument("value")
@json_option
def set_(key: str, value: str, as_json: bool) -> None:
    """Change one setting. Separate a list's items with commas."""
    parsed = option_named(key).parse(value)
    save_settings({key: parsed})
    if as_json:
        print_json({"key": key, "value": parsed})
    else:
        say(f"{key} = {_spelled(parsed)}")


@config.command()
@click.argument("keys", nargs=-1)
def reset(keys: tuple[str, ...]) -> None:
    """Restore the default of these settings, or of all."""
    save_settings({key: option_named(key).default for key in keys or options()})
    say(f"Restored the default of {', '.join(keys) or 'every setting'}.")


def _spelled(value: object) -> str:
    return dumps(value).decode()
