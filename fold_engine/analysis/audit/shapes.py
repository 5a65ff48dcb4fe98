"""A small language for the shape of JSON.

A shape is a `Kind`, a one-item list for "a list of", a dict of field shapes in which a name ending
in `?` is optional, or a `Check`.
"""

from collections.abc import Callable
from typing import Any

from attrs import frozen

from projections.core.jsontext import dumps

MAX_SAFE_INTEGER = 2**53 - 1


@frozen
class Kind:
    description: str
    fits: Callable[[Any], bool]


Shape = Any
# Gives the first thing wrong, as a path and a complaint: `.message.id is missing`.
Check = Callable[[Any], str | None]

ANYTHING = Kind("present", lambda value: True)
ABSENT = Kind("absent", lambda value: False)
TEXT = Kind("text", lambda value: type(value) is str)
NAME = Kind("text that is not empty", lambda value: type(value) is str and value != "")
SWITCH = Kind("true or false", lambda value: type(value) is bool)
INTEGER = Kind("a whole number", lambda v: type(v) is int and abs(v) <= MAX_SAFE_INTEGER)
COUNT = Kind("a whole number from 0", lambda v: type(v) is int and 0 <= v <= MAX_SAFE_INTEGER)
ORDINAL = Kind("a whole number from 1", lambda v: type(v) is int and 1 <= v <= MAX_SAFE_INTEGER)
LIST = Kind("a list", lambda value: type(value) is list)


def one_of(*choices: object) -> Kind:
    return Kind(
        " or ".join(dumps(choice).decode() for choice in choices),
        lambda value: type(value) is type(choices[0]) and value in choices,
    )


def by(field: str, shapes: dict[str, Shape], other: Shape) -> Check:
    """The shape that an object's `field` selects."""
    checks, check_other = {tag: checker(shape) for tag, shape in shapes.items()}, checker(other)

    def check(value: Any) -> str | None:
        tag = value.get(field) if type(value) is dict else None
        return (checks.get(tag, check_other) if type(tag) is str else check_other)(value)

    return check


def misfit(value: Any, shape: Shape) -> str | None:
    """For a rare value. A frequent one keeps its `checker`."""
    return checker(shape)(value)


def checker(shape: Shape) -> Check:
    match shape:
        case Kind(description, fits):
            return lambda value: None if fits(value) else f" must be {description}"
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

    def check(value: Any) -> str | None:
        if type(value) is not dict:
            return " must be an object"
        for name, is_optional, fits, check_field in fields:
            if name in value:
                if not (fits and fits(value[name])) and (problem := check_field(value[name])):
                    return f".{name}{problem}"
            elif not is_optional:
                return f".{name} is missing"
        return None

    return check


def _list_checker(check_item: Check) -> Check:
    def check(value: Any) -> str | None:
        if type(value) is not list:
            return " must be a list"
        for index, item in enumerate(value):
            if problem := check_item(item):
                return f"[{index}]{problem}"
        return None

    return check
