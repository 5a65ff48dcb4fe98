"""The host's heuristic token prices: a quarter of the UTF-16 length, plus 4 for each wrapper."""

from collections.abc import Sequence
from decimal import Decimal
from math import isfinite
from typing import Any

from fold_projections.core.jsontext import Json, dumps

OVERHEAD = 4


def utf16_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def text_tokens(text: str) -> int:
    return (utf16_length(text) + 3) // 4 + OVERHEAD


def json_tokens(value: object) -> int:
    return (json_length(value) + 3) // 4 + OVERHEAD


def block_tokens(block: Json) -> int:
    match block["type"]:
        case "text" | "reasoning":
            return text_tokens(block["text"])
        case "tool-call":
            return text_tokens(block["name"]) + text_tokens(block["arguments"]) - OVERHEAD
        case "image":
            return json_tokens({key: value for key, value in block.items() if key != "offloaded"})
        case "tool-result":
            return OVERHEAD + sum(map(block_tokens, block["content"]))
    return json_tokens(block)


def system_tokens(blocks: Sequence[Json]) -> int:
    """A system message is priced as one text, and an empty one is never sent."""
    if not blocks:
        return 0
    length = sum(utf16_length(b["text"]) if b["type"] == "text" else json_length(b) for b in blocks)
    return (length + 3) // 4 + OVERHEAD


def json_length(value: Any) -> int:
    """The length of JavaScript's `JSON.stringify(value)`, which spells numbers its own way."""
    length, todo = 0, [value]
    words: list[Any] = []
    while todo:
        item = todo.pop()
        if type(item) is dict:
            length += max(2, 2 * len(item) + 1)
            words += item
            todo += item.values()
        elif type(item) is list:
            length += max(2, len(item) + 1)
            todo += item
        elif type(item) in (int, float):
            length += len(_javascript_number(float(item)))
        else:
            words.append(item)
    # Strings, booleans and nulls are spelled alike: dump them as one list, less its punctuation.
    return length + utf16_length(dumps(words).decode()) - max(2, len(words) + 1)


def _javascript_number(number: float) -> str:
    if not isfinite(number):
        return "null"
    if number == 0:
        return "0"
    digits = Decimal(repr(number)).normalize()
    return format(digits, "f" if 1e-6 <= abs(number) < 1e21 else "e")
