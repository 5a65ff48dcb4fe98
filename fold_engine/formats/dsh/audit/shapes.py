"""A small language for the shape of JSON.

A shape is a `Kind`, a one-item list for "a list of", a dict of field shapes in which a name ending
in `?` is optional, or a `Check`.
"""

from collections.abc import Callable
from typing import Any

from attrs import evolve, frozen

from fold_engine.wording import Note, note
from fold_projections.core.jsontext import dumps

MAX_SAFE_INTEGER = 2**53 - 1


@frozen
class Kind:
    """`stand_in` is a value that fits, for a repair to use. None if there is no harmless one."""

    description: Note
    fits: Callable[[Any], bool]
    stand_in: Any = None


@frozen
class Misfit:
    """The value at `path` is missing, or is not what is `expected`.

    `spare` counts the keys of `path` that lead to the innermost optional field or list item on it:
    without that part, this misfit is gone. It is 0 if all on the path is required.
    """

    expected: Kind
    path: tuple[str | int, ...] = ()
    missing: bool = False
    spare: int = 0

    def under(self, key: str | int, *, is_spare: bool = False) -> "Misfit":
        spare = self.spare + 1 if self.spare else int(is_spare)
        return evolve(self, path=(key, *self.path), spare=spare)

    @property
    def note(self) -> Note:
        steps = (f"[{key}]" if type(key) is int else f".{key}" for key in self.path)
        field = "".join(steps).removeprefix(".")
        if self.missing:
            return note("field-absent", field=field)
        return note("field-must-be", self.expected.description, field=field)


Shape = Any
Check = Callable[[Any], Misfit | None]  # Gives the first thing wrong.


def _from(least: int) -> Kind:
    description = note("kind-from", least=least)
    return Kind(description, lambda v: type(v) is int and least <= v <= MAX_SAFE_INTEGER, least)


ANYTHING = Kind(note("kind-anything"), lambda value: True, {})
ABSENT = Kind(note("kind-absent"), lambda value: False)
TEXT = Kind(note("kind-text"), lambda value: type(value) is str, "")
NAME = Kind(note("kind-name"), lambda value: type(value) is str and value != "", "unknown")
SWITCH = Kind(note("kind-switch"), lambda value: type(value) is bool, False)
INTEGER = Kind(note("kind-integer"), lambda v: type(v) is int and abs(v) <= MAX_SAFE_INTEGER, 0)
COUNT, ORDINAL = _from(0), _from(1)
LIST = Kind(note("kind-list"), lambda value: type(value) is list, [])
OBJECT = Kind(note("kind-object"), lambda value: type(value) is dict, {})


def one_of(*choices: object) -> Kind:
    return Kind(
        note("kind-choice", choices=" | ".join(dumps(choice).decode() for choice in choices)),
        lambda value: type(value) is type(choices[0]) and value in choices,
        choices[0],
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
        case Kind(fits=fits):
            return lambda value: None if fits(value) else Misfit(shape)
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
            return Misfit(OBJECT)
        for name, is_optional, fits, check_field in fields:
            if name in value:
                if not (fits and fits(value[name])) and (problem := check_field(value[name])):
                    return problem.under(name, is_spare=is_optional)
            elif not is_optional:
                wanted = check_field(None)
                return Misfit(wanted.expected if wanted else ANYTHING, (name,), missing=True)
        return None

    return check


def _list_checker(check_item: Check) -> Check:
    def check(value: Any) -> Misfit | None:
        if type(value) is not list:
            return Misfit(LIST)
        for index, item in enumerate(value):
            if problem := check_item(item):
                return problem.under(index, is_spare=True)
        return None

    return check
