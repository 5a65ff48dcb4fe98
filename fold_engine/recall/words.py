"""Text as search terms: identifiers whole and by their parts, Chinese by character pairs."""

import re
import unicodedata
from itertools import chain, islice, pairwise

JOINERS = "_-./:"

_HAN = (
    "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"  # And kana, hangul.
)
_RUN = re.compile(rf"[{_HAN}]+|[^\W{_HAN}]+(?:[-./:]+[^\W{_HAN}]+)*")
_IS_HAN = re.compile(f"[{_HAN}]")
_LEVELS = [re.compile(pattern) for pattern in (r"[^/:]+", r"[^/:.]+", r"[^\W_]+")]
_CAMEL_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_LONGEST_TERM = 120
_REMEMBERED_WORDS = 1 << 16
_SNIPPET_CHARS = 240


def composed(text: str) -> str:
    """An accent is typed as part of its letter on some systems, and after it on others."""
    return unicodedata.normalize("NFC", text)


def indexed_terms(text: str) -> str:
    return " ".join(map(_of_word, composed(text).split()))


def query_terms(query: str) -> list[str]:
    """The most specific first. A single Chinese character is searched only if it stands alone."""
    terms = (
        term
        for run in _RUN.findall(composed(query))
        for term in (_pairs(run) or [run] if _IS_HAN.match(run) else _whole_and_parts(run))
    )
    return sorted(dict.fromkeys(terms), key=len, reverse=True)


def query_phrase(query: str) -> str | None:
    """The terms that stand side by side in a text that holds the query word for word."""
    runs = _RUN.findall(composed(query))
    terms = (_pairs(run) if _IS_HAN.match(run) else _whole_and_parts(run) for run in runs)
    return (
        " ".join(chain.from_iterable(terms))
        if len(runs) > 1 or len(query_terms(query)) > 1
        else None
    )


def snippet(text: str, terms: list[str]) -> str:
    """The stretch of `text` that holds the most of the terms."""
    text = composed(text)
    found = (re.finditer(re.escape(term), text, re.IGNORECASE) for term in terms)
    places = [match.start() for matches in found for match in islice(matches, 20)]

    def around(place: int) -> str:
        start = max(0, place - _SNIPPET_CHARS // 3)
        end = start + _SNIPPET_CHARS
        return "…" * bool(start) + " ".join(text[start:end].split()) + "…" * (end < len(text))

    def coverage(stretch: str) -> int:
        return sum(len(term) for term in terms if term in stretch.lower())

    return max(map(around, places or [0]), key=coverage)


class _TermsOfWords(dict[str, str]):
    """Words repeat, and looking one up is far quicker than finding its runs."""

    def __missing__(self, word: str) -> str:
        terms = " ".join(map(_of_run, _RUN.findall(word)))
        if len(self) >= _REMEMBERED_WORDS:
            self.clear()
        if len(word) <= _LONGEST_TERM:
            self[word] = terms
        return terms


_of_word = _TermsOfWords().__getitem__


def _of_run(run: str) -> str:
    return " ".join([*run, *_pairs(run)] if _IS_HAN.match(run) else _whole_and_parts(run))


def _pairs(run: str) -> list[str]:
    return [first + second for first, second in pairwise(run)]


def _whole_and_parts(run: str) -> list[str]:
    parts = [run, *(part for level in _LEVELS for part in level.findall(run))]
    parts += _CAMEL_PART.findall(run) if run.isascii() and len(run) <= _LONGEST_TERM else []
    return list(dict.fromkeys(part.lower() for part in parts if len(part) <= _LONGEST_TERM))
