"""A small language for the shape of JSON.

A shape is a `Kind`, a one-item list for "a list of", a function that picks a shape for the value,
or a dict of field shapes in which a name ending in `?` is optional.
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


def by(field: str, shapes: dict[str, Shape], other: Shape) -> Shape:
    """The shape that an object's `field` selects."""

    def pick(value: Any) -> Shape:
        tag = value.get(field) if type(value) is dict else None
        return shapes.get(tag, other) if type(tag) is str else other

    return pick


def misfit(value: Any, shape: Shape) -> str | None:
    """The first thing wrong, as a path and a complaint: `.message.id is missing`."""
    form = type(shape)
    if form is Kind:
        return None if shape.fits(value) else f" must be {shape.description}"
    if form is dict:
        if type(value) is not dict:
            return " must be an object"
        for key, inner in shape.items():
            if type(inner) is Kind and key in value and inner.fits(value[key]):
                continue  # By far the most common case.
            name = key.removesuffix("?")
            if name not in value:
                if name == key:
                    return f".{name} is missing"
            elif problem := misfit(value[name], inner):
                return f".{name}{problem}"
        return None
    if form is list:
        if type(value) is not list:
            return " must be a list"
        for index, item in enumerate(value):
            if problem := misfit(item, shape[0]):
                return f"[{index}]{problem}"
        return None
    return misfit(value, shape(value))
