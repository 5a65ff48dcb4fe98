"""One original message, a page at a time."""

import re
from bisect import bisect
from itertools import accumulate
from pathlib import Path
from sys import maxsize

from attrs import frozen

from fold_engine.errors import FoldEngineError
from fold_engine.logs.messages import readable_record
from fold_engine.runtime.replay import replay_log

PAGE_LINES = 200

_LONGEST_LINE = 2000  # A longer line counts as several, so that every page is bounded.


@frozen
class Page:
    """`next_line` starts the following page, if there is one."""

    seq: int
    text: str
    first_line: int
    total_lines: int
    next_line: int | None


def original_page(
    path: Path, seq: int, first_line: int = 1, lines: int = PAGE_LINES, max_chars: int = maxsize
) -> Page:
    """The seq of a stub gives its original."""
    replay = replay_log(path, ())
    record = replay.records([seq])[seq]
    if "surfaceOp" not in record:
        raise FoldEngineError(f"Seq {seq} is a {record['type']} event, not a message.")
    if record["type"] == "tool/result" and record["surfaceOp"] != "append":
        nodes = replay_log(path, (), seq).surface.nodes
        seq = nodes.between(seq, seq)[0].origin
        record = replay.records([seq])[seq]
    parts = re.findall(
        rf"[^\n]{{0,{_LONGEST_LINE}}}\n|[^\n]{{1,{_LONGEST_LINE}}}", readable_record(record)
    )
    wanted = parts[first_line - 1 : first_line - 1 + lines]
    count = max(1, bisect(list(accumulate(map(len, wanted))), max_chars))
    following = first_line + count
    return Page(
        seq,
        "".join(wanted[:count]),
        first_line,
        len(parts),
        following if following <= len(parts) else None,
    )
