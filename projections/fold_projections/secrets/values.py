"""Telling a secret's value from a reference to one, and from an example."""

import re

from fold_projections.core.values import record

_REFERENCE = re.compile(
    r"""(?x)
    \$[{(A-Z_] | \$[a-z_]+$ | \$env: | [#%]\{ | \{ | <[^>]*>? | %\w+%$ | %\(?\w*\)?s$ | \[redacted
    | :?[*xX.…_#•-]+$ | [A-Z][A-Z0-9]*(?:_[A-Z0-9]+)*_(?:KEY|TOKEN|SECRET|PASS|PASSWORD)$
    | (?:~|\.\.?)/ | /(?:home|Users|etc|run|var|tmp|usr|opt|root|mnt|srv|app|api|auth|path)\b
    | [A-Z]:\\ | (?:https?|op|vault)://
    """
)
_NOT_VALUES = frozenset(
    """none null nil undefined true false yes no on off str string text int number bool boolean
    bytes any unknown object optional required empty unset missing invalid incorrect wrong hidden
    masked redacted enabled disabled include omit same-origin bearer basic await new typeof self
    this input prompt varchar default auto env file""".split()  # noqa: SIM905
)
_EXAMPLE = re.compile(
    r"""(?ix) example | sample
    | sekrit | ^(?:foo|bar|baz)$ | dummy | fake | placeholder | change[_-]?(?:me|this|it) | replace
    | your | mock | \.\.\. | … | (.)\1{5} | 1234567 | abcdefg | foo[_-]?bar | todo
    | (?<![a-z0-9])(?:test|here|my|not|some|demo|invalid|wrong|old|new)(?![a-z0-9])
    | ^(?:my|test|super|top|some)?[_-]?(?:secret|pass(?:word)?|pwd|token|(?:api)?[_-]?key)+\d{0,3}$
    | ^(?:postgres|root|admin|guest|user|mysql|redis|minioadmin|dev)$"""
)


@record
class Secret:
    """It stands from `start` up to `end` in the text that was searched."""

    start: int
    end: int
    kind: str


def is_literal(value: str) -> bool:
    """Whether this is a value itself, and not a variable, a path, a type or a row of stars."""
    return len(value) >= 3 and value.lower() not in _NOT_VALUES and not _REFERENCE.match(value)


def looks_random(value: str, least_length: int = 12) -> bool:
    if len(value) < least_length or " " in value:
        return False
    digits, capitals = sum(map(str.isdigit, value)), sum(map(str.isupper, value))
    small = sum(map(str.islower, value))
    return bool(digits and capitals + small) or min(capitals, small) > len(value) / 3


def is_example(value: str) -> bool:
    """Such a value is masked all the same, but nobody needs to rotate it."""
    return bool(_EXAMPLE.search(value)) and not value.startswith("-----BEGIN")
