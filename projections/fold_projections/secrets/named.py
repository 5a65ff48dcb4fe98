"""Values that a name gives away, as in env files, configs, headers and connection strings.

The same lines occur in code, where the value is a variable. So a value without quotes counts only
if the line looks like a setting, or the value does not look like a name.
"""

import re
from collections.abc import Iterator

from fold_projections.secrets.values import Secret, is_literal, looks_random

_STEMS = ("pass", "pwd", "secret", "token", "key", "credential", "auth", "_pw")
# Each starts with plain letters, which is what `re` finds quickly.
_SIGN = r"""([\w.-]{0,24}+)(?:["'`]{0,2}+\]?[ \t]*+(:=|=>|[:=](?![:=])|>|,)| +)"""
_ASSIGNMENTS = [re.compile(f"{stem}{_SIGN}".encode()) for stem in _STEMS]
_NAME = re.compile(r"[\w.-]{0,60}$", re.ASCII)
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_QUALIFIERS = {"base", "data", "value", "b", "prod", "dev", "test", "staging", "live", "old", "new"}
_PASSWORDS = ("password", "passwd", "passphrase", "pass", "pwd", "pw")
_KEY_OWNERS = frozenset(
    """api secret access private encryption signing master license licence client app auth account
    shared service subscription jwt session admin deploy webhook""".split()  # noqa: SIM905
)
_PLAIN_TOKENS = {"next", "page", "continuation", "cancellation", "eos", "bos", "pad", "unk", "max"}
_ANNOTATION = r"(?:(?:str|string|String)[ \t]*=[ \t]*)?"
_QUOTED = re.compile(
    rf"""[ \t]*{_ANNOTATION}(?:b|[\w.]*[sS]ecret\w*\()?(["'`])\1?((?:(?!\1).){{1,500}}+)\1"""
)
_BARE = re.compile(r"""[ \t]*([^\s"'`]{1,4000}+)""")
_ENDS_LINE = re.compile(r"""[ \t]*(?:#|\r?$|["'`])""", re.MULTILINE)
_EXPRESSION = re.compile(
    r"[!&*@-]?[\w$]+(?:\??\.[\w$]+)*!?[(\[<]|[A-Za-z_]\w*(?:\??\.[A-Za-z_]+)+!?$|[(\[/|>-]"
)
_TYPE_NAME = re.compile(r"\w*(?:Key|Token|Secret|Password)(?:[A-Z][a-z]+)*")
_NAMES_A_SECRET = re.compile(r"(?i)pass|pwd|secret|token|key|credential|auth")
_NEXT_VALUE = re.compile(r"""\s+(?:\d+\W\s*)?value: *["']?([^\s"']+)""")


def named_in(text: str, lowered: bytes) -> Iterator[Secret]:
    for pattern in _ASSIGNMENTS:
        for found in pattern.finditer(lowered):
            start, stop, sign = found.start(), found.end(1), (found[2] or b" ").decode()
            if sign in " ,>" and not _may_assign(text, found.start(1), stop, sign):
                continue
            head = _NAME.search(text, max(0, start - 60), start)
            name = text[head.start() if head else start : stop]
            if (meaning := _meaning(name)) and (
                span := _value(text, found.end(), name, sign, meaning)
            ):
                yield Secret(*span, meaning[0])
    for listed in re.finditer(rb"name: *(\w+)(?=\s+(?:\d+\W\s*)?value:)", lowered):
        meaning = _meaning(text[slice(*listed.span(1))])
        if meaning and (value := _NEXT_VALUE.match(text, listed.end())) and is_literal(value[1]):
            yield Secret(*value.span(1), meaning[0])


def _may_assign(text: str, after_stem: int, stop: int, sign: str) -> bool:
    """A space, a comma or a `>` follows most words. These are the places where it gives a value."""
    before = text[max(0, after_stem - 48) : stop].rpartition("\n")[2]
    if sign == " ":
        word = before.rpartition(" ")[2]
        return word.startswith("--") or before.removesuffix(word).endswith(
            ("ENV ", "setx ", " set ")
        )
    if sign == ">":
        return before.rpartition("<")[2].replace("-", "").replace("_", "").isalnum()
    return bool(
        re.search(r"""(?:define|[sS]etenv|setdefault|setProperty)\(["']+[\w.-]+$""", before)
    )


def _meaning(name: str) -> tuple[str, bool] | None:
    """The kind of secret that a name stands for, and whether it can hardly mean anything else."""
    words = [word.lower() for word in _WORDS.findall(name)]
    while len(words) > 1 and words[-1] in _QUALIFIERS:
        words.pop()
    *_, owner, last = "", "", *words
    if last in _PASSWORDS or last.endswith(_PASSWORDS[:3]) or last in ("dbpass", "requirepass"):
        return "password", last not in ("pass", "pw") or name.isupper() or owner in ("db", "smtp")
    if last.endswith("secret"):
        return "secret", True
    if last.endswith("token"):
        return None if owner in _PLAIN_TOKENS else ("token", name.isupper() and bool(owner))
    if last.endswith("key") and (owner in _KEY_OWNERS or last[:-3] in _KEY_OWNERS):
        return "key", True
    if last == "key" and owner and name.isupper() and not {"public", "pub"} & set(words):
        return "key", False
    return ("credentials", False) if last in ("auth", "credential", "credentials") else None


def _value(
    text: str, at: int, name: str, sign: str, meaning: tuple[str, bool]
) -> tuple[int, int] | None:
    (kind, is_certain), is_constant = meaning, name.isupper()
    least = 8 if kind in ("password", "token") else 12
    if quoted := _QUOTED.match(text, at):
        value = quoted[2]
        is_prose = not value.isascii() or (" " in value and not _may_be_a_phrase(name, value))
        is_label = not is_constant and _letters(value) in (_letters(name), kind)
        is_label |= bool(
            re.fullmatch(r"[a-z]+(?:[_.-][a-z]+)+|[a-z]+(?:[A-Z][a-z]+)+", value)
        ) and (kind != "password" and _letters(name).endswith(_letters(value)))
        fits = not (is_prose or is_label) and (is_certain or looks_random(value, least))
        return quoted.span(2) if fits and is_literal(value) and value == value.strip() else None
    if sign == "," or not (bare := _BARE.match(text, at)):
        return None
    start, value = bare.start(1), bare[1]
    is_tight = sign == "=" and start == at and text[at - 2] != " "
    if sign == ">":
        value = value.partition("</")[0] if "</" in value else ""
    elif is_tight and not is_constant:
        value = re.split("[;&]", value)[0]  # A connection string, or a query.
    follows = text[start + len(value) : start + len(value) + 1]
    is_setting = (is_tight and is_constant) or follows in (";", "&", "<") or sign == " "
    is_setting |= value[-1:] not in ",;:){}" and bool(_ENDS_LINE.match(text, start + len(value)))
    is_setting |= (is_tight and text[max(0, at - len(name) - 2)] in ";?&") or name.startswith("--")
    value = re.split("[，。；）]", value)[0].rstrip(",;:)}]\\" if is_setting else ",;:)}].\\")
    is_code = bool(_EXPRESSION.match(value)) and not (
        is_tight and is_constant and looks_random(value)
    )
    if not is_literal(value) or is_code or not value.isascii():
        return None
    is_name = value.replace("_", "").isalpha() or bool(_TYPE_NAME.fullmatch(value))
    if is_name and not (is_tight and is_constant) and _is_variable(value, sign):
        return None
    fits = (is_certain and is_setting) or looks_random(value, 6 if is_certain else least)
    return (
        (start, start + len(value)) if fits and not (kind == "token" and value.isdigit()) else None
    )


def _may_be_a_phrase(name: str, value: str) -> bool:
    """A form's label has spaces too, but starts with a capital or names what it asks for."""
    is_label = value[0].isupper() or bool(_NAMES_A_SECRET.search(value))
    return "pass" in name.lower() and (name.isupper() or not is_label)


def _is_variable(word: str, sign: str) -> bool:
    is_compound = "_" in word or len(_WORDS.findall(word)) > 1
    return bool(_NAMES_A_SECRET.search(word)) and (is_compound or sign != ":" or word.istitle())


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text)).lower()
