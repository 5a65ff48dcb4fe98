"""All the rules over one text."""

from collections.abc import Sequence
from functools import lru_cache

from fold_projections.secrets.named import named_in
from fold_projections.secrets.placed import placed_in
from fold_projections.secrets.tokens import tokens_in
from fold_projections.secrets.values import Secret

MASK = "[redacted]"
_SHORTEST_TEXT = 6
# A call's arguments are JSON. Each escape is spelled out at its own length, so places stay true.
_ESCAPES = (('\\"', '""'), ("\\n", "\n\n"), ("\\r", "\n\n"), ("\\t", "  "))


@lru_cache(4)  # Several projections ask about one message in turn.
def find_secrets(text: str) -> Sequence[Secret]:
    """In their order, and none overlapping. An issuer's own shape names the kind best."""
    if len(text) < _SHORTEST_TEXT:
        return []
    if "\\" in text:
        for escape, plain in _ESCAPES:
            text = text.replace(escape, plain)
    ascii_text = text.encode("ascii", "replace")
    lowered = ascii_text.lower()
    found = [*tokens_in(text, ascii_text), *placed_in(text, lowered), *named_in(text, lowered)]
    merged: list[Secret] = []
    for secret in sorted(found, key=lambda secret: secret.start):
        if merged and secret.start < (last := merged[-1]).end:
            merged[-1] = Secret(last.start, max(last.end, secret.end), last.kind)
        else:
            merged.append(secret)
    return merged


def masked(text: str) -> str:
    for secret in reversed(find_secrets(text)):
        text = f"{text[: secret.start]}{MASK}{text[secret.end :]}"
    return text
