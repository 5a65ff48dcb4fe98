"""Masking keys, tokens and the home path. The patterns are detect-secrets', and a few more."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from os.path import commonprefix
from pathlib import Path

from attrs import evolve
from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
from detect_secrets.plugins.base import RegexBasedDetector
from detect_secrets.plugins.keyword import KeywordDetector

from fold_engine.reports.transcript.entries import Aside, Entry

MASK = "[redacted]"

# Of a private key it finds only the heading, and of a URL more than the password.
_LEFT_TO_US = ("Public IP (ipv4)", "Private Key", "Basic Auth Credentials", "JSON Web Token")
_LONGEST_LINE = 2000  # Some of its patterns take quadratic time.
_HEAD_CHARS = 12
# Not \b: Chinese puts no space before a word, and JSON spells a new line with a letter.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"
_NAME = r"(?:api[_-]?key|(?:access|secret|private)[_-]key|token|secret|passw(?:or)?d)"
# What it does not know: model providers' keys, headers, and values without quotes.
_MORE = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        _START + r"(?:sk-[\w-]{20,}|(?:github_pat|hf|npm|gsk)_\w{30,}|xai-\w{30,}|AIza[\w-]{35})",
        _START + r"eyJ[\w=-]{8,2000}+\.[\w=-]+\.[\w=+/-]*",
        r"(?i:bearer|authorization: (?:basic|token)) +(?P<secret>[\w.=+/~-]{16,})",
        r"://[^\s:/@]{0,200}+:(?P<secret>[^\s/@$<{\"']{1,200}+)@",
        r"(?:KEY|TOKEN|SECRET|PASSWORD)=[\\\"']*+(?P<secret>(?![$<{(])[^\s\\\"'`;&]{8,})",
        # A digit sets a value apart from the code around it.
        rf"(?i:{_NAME}[\\\"']* ?[:=]|--{_NAME}) ?[\\\"']*+"
        r"(?P<secret>(?=[\w+/-]{0,40}\d)(?!\d+\b)[\w+/-][\w.=+/~@!#%-]{7,}+)(?![(\[])",
        r"(?s)-----BEGIN [A-Z0-9 ]*PRIVATE KEY.*?(?:-----END [A-Z0-9 ]*-----|\Z)",
    )
]
# No pattern of detect-secrets can match a line without one of these.
_SUSPECT = re.compile(r"[\w+/=-]{16}|://|(?i:key|pass|pwd|secret|token|contrase)|xox")
_RANDOM = re.compile(rf"(?=.*\d)(?=.*[A-Za-z])\S{{{_HEAD_CHARS},}}")
_REST_OF_WORD = re.compile(r"[\w-]*", re.ASCII)

Span = tuple[int, int]


class Redactor:
    """It reads everything before it masks, since a key that is named once may stand bare twice."""

    def __init__(self, title: str, entries: Iterable[Entry]) -> None:
        kinds: dict[str, type] = get_mapping_from_secret_type_to_class()
        detectors = (kind() for name, kind in kinds.items() if name not in _LEFT_TO_US)
        self._patterns = [
            pattern
            for d in detectors
            if isinstance(d, RegexBasedDetector)
            for pattern in d.denylist
        ]
        self._keywords = KeywordDetector()
        self._secrets: set[str] = set()
        self._spans: dict[str, list[Span]] = {}
        self._read(title)
        for entry in entries:
            for part in (Aside(entry.title, entry.text), *entry.asides):
                self._read(part.title)
                self._read(part.text)

    @property
    def found(self) -> int:
        """A title may hold the start of a secret, which is no second one."""
        ordered = sorted(self._secrets)
        return sum(not b.startswith(a) for a, b in zip(ordered, [*ordered[1:], ""], strict=False))

    def masked(self, entry: Entry) -> Entry:
        asides = tuple(Aside(self.mask(a.title), self.mask(a.text)) for a in entry.asides)
        text = self.mask(entry.text)
        return evolve(entry, title=self.mask(entry.title), text=text, asides=asides)

    def mask(self, text: str) -> str:
        """`text` must be among what was read."""
        parts, done = [], 0
        for start, end in sorted([*self._spans.get(text, ()), *self._repeats(text)]):
            if start >= done:
                parts += [text[done:start], MASK]
            done = max(done, end)
        text = "".join(parts) + text[done:]
        return self._home.sub("~", text) if self._home else text

    @cached_property
    def _home(self) -> re.Pattern[str] | None:
        """Also as JSON and as agents' folder names spell it, but not inside another path."""
        home = Path.home()
        spelled = r"(?:[/\\]{1,4}|-)".join(map(re.escape, re.split(r"[/\\]", str(home))))
        start = _START if len(home.parts) <= 2 else ""  # /root is an ordinary folder's name too.
        return re.compile(rf"{start}{spelled}(?!\w)", re.ASCII) if home.name else None

    @cached_property
    def _by_head(self) -> dict[str, list[str]]:
        """Only those that look random: a password such as "password" is a word elsewhere."""
        found: dict[str, list[str]] = {}
        for secret in filter(_RANDOM.fullmatch, self._secrets):
            found.setdefault(secret[:_HEAD_CHARS], []).append(secret)
        return found

    def _repeats(self, text: str) -> Iterator[Span]:
        """Whole or cut short."""
        for head, secrets in self._by_head.items():
            for start, _ in _places(head, text):
                shared = (commonprefix([s, text[start : start + len(s)]]) for s in secrets)  # noqa: RUF071
                yield start, start + max(map(len, shared))

    def _read(self, text: str) -> None:
        spans = [
            match.span("secret" if pattern.groups else 0)
            for pattern in _MORE
            for match in pattern.finditer(text)
        ]
        offset = 0
        for line in text.split("\n"):
            for cut in range(0, len(line) if _SUSPECT.search(line) else 0, _LONGEST_LINE // 2):
                for start, end in self._in_line(line[cut : cut + _LONGEST_LINE]):
                    rest = _REST_OF_WORD.match(line, cut + end)  # Keys outgrow their patterns.
                    spans.append((offset + cut + start, offset + (rest.end() if rest else 0)))
            offset += len(line) + 1
        if spans:
            self._spans[text] = spans
            self._secrets.update(text[start:end] for start, end in spans)

    def _in_line(self, line: str) -> Iterator[Span]:
        matches = (match for pattern in self._patterns for match in pattern.finditer(line))
        for secret in {match[0].strip(' =:"') for match in matches}:
            yield from _places(secret, line) if len(secret) >= 6 else ()
        # A tool call's arguments are JSON, whose quotes are escaped.
        for secret in set(self._keywords.analyze_string(line.replace('\\"', '"'))):
            for start, end in _places(secret, line) if len(secret) >= 6 else ():
                if line[start - 1 : start] in ("'", '"', "`"):
                    yield start, end


def _places(part: str, text: str) -> Iterator[Span]:
    end = 0
    while (start := text.find(part, end)) >= 0:
        yield start, (end := start + len(part))
