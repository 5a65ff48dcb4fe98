"""A small language for the shape of JSON.

A shape is a `Kind`, a one-item list for "a list of", a dict of field shapes in which a name ending
in `?` is optional, or a `Check`.
"""

from collections.abc import Callable
from typing import Any

from attrs import frozen

from fold_engine.wording import Note, note
from fold_projections.core.jsontext import dumps

MAX_SAFE_INTEGER = 2**53 - 1


@frozen
class Kind:
    description: Note
    fits: Callable[[Any], bool]


@frozen
class Misfit:
    """The value at `path` is not what is `expected`, or with None, is missing."""

    expected: Note | None
    path: tuple[str | int, ...] = ()

    def under(self, *keys: str | int) -> "Misfit":
        return Misfit(self.expected, (*keys, *self.path))

    @property
    def note(self) -> Note:
        steps = (f"[{key}]" if type(key) is int else f".{key}" for key in self.path)
        code = "field-must-be" if self.expected else "field-absent"
        return note(code, self.expected, field="".join(steps).removeprefix("."))


Shape = Any
Check = Callable[[Any], Misfit | None]  # Gives the first thing wrong.

ANYTHING = Kind(note("kind-anything"), lambda value: True)
ABSENT = Kind(note("kind-absent"), lambda value: False)
TEXT = Kind(note("kind-text"), lambda value: type(value) is str)
NAME = Kind(note("kind-name"), lambda value: type(value) is str and value != "")
SWITCH = Kind(note("kind-switch"), lambda value: type(value) is bool)
INTEGER = Kind(note("kind-integer"), lambda v: type(v) is int and abs(v) <= MAX_SAFE_INTEGER)
COUNT = Kind(note("kind-from", least=0), lambda v: type(v) is int and 0 <= v <= MAX_SAFE_INTEGER)
ORDINAL = Kind(note("kind-from", least=1), lambda v: type(v) is int and 1 <= v <= MAX_SAFE_INTEGER)
LIST = Kind(note("kind-list"), lambda value: type(value) is list)


def one_of(*choices: object) -> Kind:
    return Kind(
        note("kind-choice", choices=" | ".join(dumps(choice).decode() for choice in choices)),
        lambda value: type(value) is type(choices[0]) and value in choices,
    )


def by(field: str, shapes: dict[str, Shape], other: Shape) -> Check:
    """The shape that an object's `field` selects."""
    checks, check_other = {tag: checker(shape) for tag, shape in shapes.items()}, checker(other)

    def check(value: Any) -> Misfit | None:
        tag = value.get(field) if type(value) is dict else None
        return (checks.get(tag, check_other) if type(tag) is str else check_other)(value)

    return check


def misfit(value: Any, shape: Shape) -> Misfit | None:
    """For a rare value. A frequent one keeps its `checker`."""
    return checker(shape)(value)


def checker(shape: Shape) -> Check:
    match shape:
        case Kind(description, fits):
            return lambda value: None if fits(value) else Misfit(description)
        case dict():
            return _object_checker(shape)
        case [item]:
            return _list_checker(checker(item))
    check: Check = shape
    return check


def _object_checker(shape: dict[str, Shape]) -> Check:
    # A kind is tested directly: that halves the calls.
    fields = [
        (key.removesuffix("?"), key.endswith("?"), getattr(inner, "fits", None), checker(inner))
        for key, inner in shape.items()
    ]

    def check(value: Any) -> Misfit | None:
        if type(value) is not dict:
            return Misfit(note("kind-object"))
        for name, is_optional, fits, check_field in fields:
            if name in value:
                if not (fits and fits(value[name])) and (problem := check_field(value[name])):
                    return problem.under(name)
            elif not is_optional:
                return Misfit(None, (name,))
        return None

    return check


def _list_checker(check_item: Check) -> Check:
    def check(value: Any) -> Misfit | None:
        if type(value) is not list:
            return Misfit(LIST.description)
        for index, item in enumerate(value):
            if problem := check_item(item):
                return problem.under(index)
        return None

    return check
