"""The settings as a flat list of `section.name` options, and the checks on their values."""

from collections.abc import Mapping
from functools import cache
from typing import Any, Literal, cast, get_args, get_origin

import attrs
from attrs import frozen

from fold_engine.errors import FoldEngineError
from fold_engine.settings.definition import Settings
from fold_projections.core.jsontext import dumps

Kind = Literal["switch", "integer", "number", "text", "choice", "list"]

_KINDS: dict[Any, Kind] = {bool: "switch", int: "integer", float: "number", str: "text"}


class BadSetting(FoldEngineError):
    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key, self.problem = key, problem

    def __str__(self) -> str:
        return f"{self.key} {self.problem}."


@frozen
class Option:
    key: str
    kind: Kind
    default: Any
    choices: tuple[str, ...]
    doc: str
    low: float | None
    high: float | None
    advanced: bool
    file_only: bool

    @property
    def expected(self) -> str:
        bounds = f" from {self.low:,} to {self.high:,}" if self.low is not None else ""
        return {
            "switch": "true or false",
            "integer": f"a whole number{bounds}",
            "number": f"a number{bounds}",
            "text": "text",
            "choice": f"one of {', '.join(self.choices)}",
            "list": "a list of names",
        }[self.kind]

    def check(self, value: Any) -> Any:
        """The value as the settings hold it."""
        fits = {
            "switch": type(value) is bool,
            "integer": type(value) is int,
            "number": type(value) in (int, float),
            "text": type(value) is str,
            "choice": value in self.choices,
            "list": isinstance(value, list | tuple) and all(type(v) is str for v in value),
        }[self.kind]
        if not fits or (self.low is not None and not self.low <= value <= self.high):
            raise BadSetting(self.key, f"must be {self.expected}, not {value!r}")
        return tuple(value) if self.kind == "list" else value

    def parse(self, typed: str) -> Any:
        """The value that a person means by `typed`."""
        word = typed.strip()
        value: Any = typed if self.kind == "text" else word
        if self.kind == "switch":
            yes, no = ("true", "on", "yes"), ("false", "off", "no")
            value = word.lower() in yes if word.lower() in yes + no else word
        elif self.kind == "list":
            value = [name for part in word.strip("[]").split(",") if (name := part.strip(" \"'"))]
        elif self.kind in ("integer", "number"):
            try:
                value = (int if self.kind == "integer" else float)(word)
            except ValueError:
                value = word
        return self.check(value)

    def read(self, settings: Settings) -> Any:
        section, name = self.key.split(".")
        return getattr(getattr(settings, section), name)


@cache
def options() -> dict[str, Option]:
    found = {}
    for section in attrs.fields(Settings):
        for field in attrs.fields(cast(Any, section.type)):
            key = f"{section.name}.{field.name}"
            choices = get_args(field.type) if get_origin(field.type) is Literal else ()
            kind = "choice" if choices else _KINDS.get(field.type, "list")
            found[key] = Option(key, kind, field.default, choices, **field.metadata)
    return found


def listing(settings: Settings, *, explained: bool = False) -> str:
    """One line for each setting. A * marks what differs from the default."""
    lines = []
    for key, option in options().items():
        differs = option.read(settings) != option.default
        line = f"{'*' if differs else ' '} {key} = {spelled(option.read(settings))}"
        note = option.doc * explained + f" (default {spelled(option.default)})" * differs
        lines.append(f"{line:<42} # {note.strip()}" if note else line)
    return "\n".join(lines)


def spelled(value: object) -> str:
    return dumps(value).decode()


def option_named(key: str) -> Option:
    if key not in options():
        raise BadSetting(key, f"is not a setting{suggestion(key)}")
    return options()[key]


def suggestion(key: str) -> str:
    from difflib import get_close_matches

    close = get_close_matches(key, options(), 1, 0.5)
    return f"; the nearest is {close[0]}" if close else "; `fold-engine config show` lists them"


def changed(settings: Settings, values: Mapping[str, Any]) -> Settings:
    """`settings` with these values, or `BadSetting` if one is wrong or they contradict."""
    sections: dict[str, dict[str, Any]] = {}
    for key, value in values.items():
        checked = option_named(key).check(value)
        section, name = key.split(".")
        sections.setdefault(section, {})[name] = checked
    for section, fields in sections.items():
        try:
            part = attrs.evolve(getattr(settings, section), **fields)
        except ValueError as error:
            raise BadSetting(*error.args) from None
        settings = attrs.evolve(settings, **{section: part})
    return settings
