"""Masking secrets in what is made to be passed on, and the home path if that is asked for."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from os.path import commonprefix
from pathlib import Path
from typing import Any

from fold_engine.runtime.replay import Replay, Source, source_of
from fold_projections.secret_places import SECRET_PLACES, Place
from fold_projections.secrets import MASK, find_secrets
from fold_projections.secrets.values import looks_random

_HEAD_CHARS = 8
# Not \b: Chinese puts no space before a word, and JSON spells a new line with a letter.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"


class Masker:
    """`known` are secrets from elsewhere in the session: one named once may stand bare twice."""

    def __init__(self, known: Iterable[str] = (), *, hides_home: bool = False) -> None:
        self._hides_home = hides_home
        self._masked: set[str] = set()
        # Only those that look random: a password such as "postgres" is a word elsewhere.
        self._by_head: dict[str, set[str]] = {}
        for secret in known:
            if looks_random(secret, _HEAD_CHARS):
                self._by_head.setdefault(secret[:_HEAD_CHARS], set()).add(secret)

    @property
    def count(self) -> int:
        """Of the secrets masked so far. A title may hold the start of one, which is no second."""
        ordered = sorted(self._masked)
        return sum(not b.startswith(a) for a, b in zip(ordered, [*ordered[1:], ""], strict=False))

    def __call__(self, text: str) -> str:
        parts, done = [], 0
        spans = [(secret.start, secret.end) for secret in find_secrets(text)]
        for start, end in sorted([*spans, *self._repeats(text)], key=lambda s: (s[0], -s[1])):
            if start >= done:
                parts += [text[done:start], MASK]
                self._masked.add(text[start:end])
            done = max(done, end)
        text = "".join(parts) + text[done:]
        return self._home.sub("~", text) if self._hides_home and self._home else text

    def throughout(self, value: Any) -> Any:
        """In every text of a JSON value."""
        if isinstance(value, dict):
            return {key: self.throughout(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self.throughout, value))
        return self(value) if isinstance(value, str) else value

    @cached_property
    def _home(self) -> re.Pattern[str] | None:
        """Also as JSON and as agents' folder names spell it, but not inside another path."""
        home = Path.home()
        spelled = r"(?:[/\\]{1,4}|-)".join(map(re.escape, re.split(r"[/\\]", str(home))))
        start = _START if len(home.parts) <= 2 else ""  # /root is an ordinary folder's name too.
        return re.compile(rf"{start}{spelled}(?!\w)", re.ASCII) if home.name else None

    def _repeats(self, text: str) -> Iterator[tuple[int, int]]:
        """Whole, or cut short where the text ends or says so."""
        for head, secrets in self._by_head.items():
            start = text.find(head)
            while start >= 0:
                shared = {s: commonprefix([s, text[start : start + len(s)]]) for s in secrets}  # noqa: RUF071
                end = start + max(map(len, shared.values()))
                if text[start:end] in secrets or end - start >= 12 or end == len(text):
                    yield start, end
                start = text.find(head, end)


def masker_for(replay: Replay, *, hides_home: bool = False) -> Masker:
    """It knows the secrets of the whole session, if that was replayed with `SECRET_PLACES`."""
    return masker_of(source_of(replay), list(replay.rows(SECRET_PLACES)), hides_home=hides_home)


def masker_of(source: Source, places: Sequence[Place], *, hides_home: bool = False) -> Masker:
    messages = source.messages(place.seq for place in places) if places else {}
    texts = {seq: message.body.readable for seq, message in messages.items()}
    known = {texts[p.seq][p.start : p.end] for p in places if p.seq in texts}
    return Masker(known, hides_home=hides_home)
