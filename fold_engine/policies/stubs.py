"""The text that stands in for a tool result. Slicing by code point never splits an emoji."""

from fold_engine.settings.definition import Arrival, Folding
from fold_engine.text import one_line, size_text
from fold_projections.core.marks import stub_mark
from fold_projections.core.nodes import Node

RECALL_TOOL = "fold_recall"


def folded(original: str, seq: int, node: Node, spill_file: str, settings: Folding) -> str:
    size = size_text(len(original.encode(errors="surrogatepass")))
    lines = original.count("\n") + (not original.endswith("\n"))
    note = (
        f"{stub_mark('folded', seq)}, {one_line(node.tool)} `{one_line(node.command)}`: "
        f"{lines} lines, {len(original)} characters, {size}. {_way_back(seq, spill_file)}]"
    )
    return keep_ends(original, settings.head_chars, note, settings.tail_chars)


def shortened(original: str, seq: int, spill_file: str, settings: Arrival) -> str:
    left_out = len(original) - settings.head_chars - settings.tail_chars
    way_back = _way_back(seq, spill_file)
    note = f"{stub_mark('shortened', seq)}: {left_out} characters left out. {way_back}]"
    return keep_ends(original, settings.head_chars, note, settings.tail_chars)


def keep_ends(text: str, head: int, note: str, tail: int) -> str:
    return f"{text[:head]}\n{note}\n{text[len(text) - tail :]}"


def _way_back(seq: int, spill_file: str) -> str:
    return f"For all of it call {RECALL_TOOL} with seq {seq}, or read {spill_file}"
