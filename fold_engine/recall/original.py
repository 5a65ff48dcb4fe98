"""One original message, a page at a time."""

import re
from bisect import bisect
from itertools import accumulate
from pathlib import Path
from sys import maxsize

from attrs import frozen

from fold_engine.errors import FoldEngineError
from fold_engine.runtime.replay import replay_log, replay_or_salvage, source_of
from fold_engine.wording import note
from fold_projections.core.events import ToolResult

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
    source = source_of(replay_or_salvage(path, ()))
    messages = source.messages
    if not (message := messages([seq]).get(seq)):
        raise FoldEngineError(note("not-a-message", seq=seq))
    if isinstance(message, ToolResult) and message.replaces:
        seq = replay_log(path, (), seq, tolerant=True).surface.nodes.between(seq, seq)[0].origin
        message = messages([seq])[seq]
    parts = re.findall(
        rf"[^\n]{{0,{_LONGEST_LINE}}}\n|[^\n]{{1,{_LONGEST_LINE}}}", message.body.readable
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
