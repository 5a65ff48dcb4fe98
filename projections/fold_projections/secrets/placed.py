"""Values that their place gives away: in a header, an address, a command or a sentence."""

import re
from collections.abc import Callable, Iterator

from attrs import frozen

from fold_projections.secrets.values import Secret, is_literal, looks_random

_WORD = r"""(?:"{1,2}(?P<a>[^"\n]+)"|'(?P<b>[^'\n]+)'|(?P<c>[^\s"'`;|&]+))"""
_ARGUMENTS = r"\b(?:[^\n|;&]|\\\n){0,400}?\s"
_OF_WHAT = r"(?: (?:for|of) [\w@. -]{1,30}?)?"
_IN_PROSE = r"""["'`“「]{0,2}(?P<a>[!#-&(-_a-~]{3,}?)[.,;)]?(?![!#-&(-_a-~])"""


def _is_no_word(value: str) -> bool:
    return not re.fullmatch(r"[A-Za-z_.-]+[:()]*", value)


def _is_long_or_random(value: str) -> bool:
    return len(value) > 20 or looks_random(value, 8)


@frozen
class _Rule:
    """`pattern` is tried wherever one of `starts` stands. Its named groups hold the value."""

    kind: str
    starts: str
    pattern: str
    fits: Callable[[str], bool] = bool


_RULES = (
    _Rule(
        "private key",
        "-----begin",
        r"(?s)(?P<a>-----BEGIN [A-Z0-9 ]*PRIVATE KEY.*?(?:-----END [A-Z0-9 ]*-----|\Z))",
    ),
    _Rule("token", "bearer", r"(?i)bearer +(?P<a>[\w.=+/~-]{8,})", _is_long_or_random),
    _Rule(
        "credentials",
        "authorization",
        r"""(?i)authorization["']*\]?\s*[:=,]\s*["'`]*"""
        r"(?:(?:basic|token|bearer|apikey|bot) +(?P<a>[\w.=+/~:-]{8,})"
        r"|(?P<b>(?=[\w.=+/~-]*\d)[\w.=+/~-]{16,}))",
    ),
    _Rule(
        "cookie",
        "cookie",
        r"""(?i)cookie(?:["']*:| )\s*["']*(?P<a>[\w.-]+=[^\s;"']{6,}"""
        r"""(?:; ?(?!path|domain|expires|max-age|samesite)[\w.-]+=[^\s;"']+)*)""",
    ),
    # A password may hold a slash or an at sign. A port is followed by a path.
    _Rule(
        "password",
        "://",
        r"""://[^\s:/@"'<>]{0,100}+:(?!\d{1,5}(?:[/?#]|\b[^\w@!%*+=~-]))"""
        r"""(?P<a>[^\s"'<>]{1,200})@[\w.\[-]""",
    ),
    _Rule("token", "://", r"://(?P<a>[\w-]{20,200}+):?@", looks_random),
    _Rule("webhook", "hooks", r"hooks(?:\.slack\.com/services/\w+/\w+|/\d{15,})/(?P<a>[\w-]{16,})"),
    _Rule("signature", "sig= signature=", r"(?i)(?<=[?&-])sig(?:nature)?=(?P<a>[\w%+/=-]{20,})"),
    _Rule("credentials", "dockerconfigjson", r"dockerconfigjson: *(?P<a>[\w+/=]{20,})"),
    _Rule("password", "mysql mariadb", rf"(?:mysql|mariadb)\w*{_ARGUMENTS}-p{_WORD}"),
    _Rule(
        "password",
        "sshpass login mongo",
        r"(?:sshpass|(?:(?<=docker )|(?<=podman )|(?<=az ))login|mongo\w*(?= -| \S+ -))"
        rf"{_ARGUMENTS}-p ?(?![\d:]+\s){_WORD}",
    ),
    _Rule("password", "redis-cli", rf"redis-cli{_ARGUMENTS}-a {_WORD}"),
    _Rule("password", "sqlcmd", rf"sqlcmd{_ARGUMENTS}-P ?{_WORD}"),
    _Rule(
        "password",
        "curl",
        rf"""curl{_ARGUMENTS}(?:-u|--user|--proxy-user)[ =]?["']*[^\s:"']*:(?P<a>[^\s"']+)""",
    ),
    _Rule("cookie", "curl", rf"""curl{_ARGUMENTS}-b ["']+(?P<a>\w+=[^"'\n]{{6,}})"""),
    _Rule("password", "htpasswd", r"htpasswd -\w*b\w* \S+ \S+ (?P<a>\S+)"),
    _Rule("password", "requirepass masterauth", rf"(?:requirepass|masterauth) +{_WORD}"),
    _Rule("password", "password", r"(?i)password +'(?P<a>[^'\s]+)'"),
    _Rule(
        "password",
        "identified",
        r"(?:IDENTIFIED|(?<=' )identified) (?i:(?:with \w+ )?by) +'(?P<a>[^'\s]+)'",
    ),
    _Rule("password", "login", r"login +\S+\s+password +(?P<a>\S+)(?=\s*(?:$|\n|machine))"),
    _Rule("password", "securestring", r"""(?i)securestring +(?:-String +)?["']+(?P<a>[^"'\n]+)"""),
    _Rule("password", "auth=( auth(", r"""(?i)auth=?\(["']+[^"'\n]+["']+, *["']+(?P<a>[^"'\n]+)"""),
    _Rule("password", ":5432:", r"(?m):5432:[\w*-]+:[\w*-]+:(?P<a>\S+)$"),
    _Rule(
        "password",
        "password passphrase",
        rf"(?i)pass(?:word|phrase){_OF_WHAT} (?:is|was|to|is now)[: ]+{_IN_PROSE}",
        _is_no_word,
    ),
    _Rule(
        "key",
        "key token secret",
        rf"(?i)(?:key|token|secret){_OF_WHAT} is[: ]+{_IN_PROSE}",
        lambda value: _is_no_word(value) and looks_random(value),
    ),
)
_CHINESE = re.compile(
    rf"(?:(?P<password>密码|口令)|密钥|秘钥|令牌|凭证)(?:\s*(?:[是为:：=]|[改设][为成]|设置为))*\s*{_IN_PROSE}"
)
_BY_START: dict[bytes, list[tuple[re.Pattern[str], _Rule]]] = {}
for _rule in _RULES:
    for _start in _rule.starts.split():
        _BY_START.setdefault(_start.encode(), []).append((re.compile(_rule.pattern), _rule))


def placed_in(text: str, lowered: bytes) -> Iterator[Secret]:
    for start, rules in _BY_START.items():
        at = lowered.find(start)
        while at >= 0:
            for pattern, rule in rules:
                if found := pattern.match(text, at):
                    value = found[group := found.lastgroup or 0]
                    if (is_literal(value) or rule.kind == "private key") and rule.fits(value):
                        yield Secret(*found.span(group), rule.kind)
                        at = max(at, found.end() - 1)
            at = lowered.find(start, at + 1)
    for found in () if text.isascii() else _CHINESE.finditer(text):
        value, is_stated = found["a"], bool(found[0][2 : found.start("a") - found.start()].strip())
        fits = is_stated or looks_random(value, 6) if found["password"] else looks_random(value, 8)
        if fits and is_literal(value) and len(value) > 3:
            yield Secret(*found.span("a"), "password" if found["password"] else "key")
