"""Masking keys, tokens and the home path. The patterns are detect-secrets', and a few more."""

import re
from pathlib import Path

from attrs import evolve
from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
from detect_secrets.plugins.base import RegexBasedDetector
from detect_secrets.plugins.keyword import KeywordDetector

from fold_engine.reports.transcript.entries import Aside, Entry

MASK = "[redacted]"

_NOT_SECRETS = ("Public IP (ipv4)", "Private Key")  # Of a private key it finds only the heading.
_LONGEST_LINE = 2000  # Some patterns take quadratic time.
# What it does not know: model providers' keys, headers, and values in an environment.
_MORE = [
    re.compile(pattern)
    for pattern in (
        r"\b(?:sk-[\w-]{20,}|github_pat_\w{20,}|hf_[A-Za-z0-9]{30,}|AIza[\w-]{35})",
        r"\beyJ[\w=-]+\.[\w=-]+\.[\w=+/-]*",
        r"(?i:\b(?:bearer|authorization: basic)) +(?P<secret>[\w.=+/~-]{16,})",
        r"(?:KEY|TOKEN|SECRET|PASSWORD)=[\\\"']*(?P<secret>[\w.=+/~-]{8,})",
    )
]
_PRIVATE_KEY = re.compile(r"(?s)-----BEGIN [A-Z0-9 ]*PRIVATE KEY.*?(?:-----END [A-Z0-9 ]*-----|\Z)")
# No pattern can match a line without one of these.
_SUSPECT = re.compile(r"[\w+/=-]{16}|://|(?i:key|pass|pwd|secret|token|contrase)|xox")


class Redactor:
    def __init__(self) -> None:
        kinds: dict[str, type] = get_mapping_from_secret_type_to_class()
        detectors = (kind() for name, kind in kinds.items() if name not in _NOT_SECRETS)
        self._patterns = _MORE + [
            pattern
            for d in detectors
            if isinstance(d, RegexBasedDetector)
            for pattern in d.denylist
        ]
        self._keywords = KeywordDetector()
        self._secrets: set[str] = set()
        # Also as JSON and as agents' folder names spell it.
        spelled = r"(?:[/\\]+|-)".join(map(re.escape, re.split(r"[/\\]", str(Path.home()))))
        self._home = re.compile(rf"{spelled}(?!\w)") if Path.home().name else None

    @property
    def found(self) -> int:
        return len(self._secrets)

    def counted(self, entry: Entry) -> Entry:
        self.masked(entry)
        return entry

    def masked(self, entry: Entry) -> Entry:
        asides = tuple(Aside(self.mask(a.title), self.mask(a.text)) for a in entry.asides)
        text = self.mask(entry.text)
        return evolve(entry, title=self.mask(entry.title), text=text, asides=asides)

    def mask(self, text: str) -> str:
        secrets = set(_PRIVATE_KEY.findall(text))
        for line in filter(_SUSPECT.search, text.split("\n")):
            for start in range(0, len(line), _LONGEST_LINE // 2):
                secrets.update(self._in_line(line[start : start + _LONGEST_LINE]))
        self._secrets |= secrets
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, MASK)
        return self._home.sub("~", text) if self._home else text

    def _in_line(self, line: str) -> list[str]:
        matches = (match for pattern in self._patterns for match in pattern.finditer(line))
        found = [match.groupdict().get("secret") or match[0].strip(' =:"') for match in matches]
        # A tool call's arguments are JSON, whose quotes are escaped.
        named = self._keywords.analyze_string(line.replace('\\"', '"'))
        return [secret for secret in (*found, *named) if len(secret) >= 6]
