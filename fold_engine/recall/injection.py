"""The memories for a live session's next request, as a message after the cached prefix."""

import sqlite3
from contextlib import closing

from fold_engine.formats.contract import Messages
from fold_engine.policies import memory
from fold_engine.policies.situation import Situation
from fold_engine.recall import journal
from fold_engine.recall.extraction import projects_at
from fold_engine.recall.index import MEMORIES, Index
from fold_engine.recall.indexing import index_memories
from fold_engine.recall.words import query_terms
from fold_projections.memory import Memories

SOURCE = "fold-engine-memory"


def text_to_inject(
    situation: Situation, messages: Messages, cwd: str | None, prompt: str
) -> str | None:
    settings = situation.settings.memory
    memories = journal.read()
    shown = None
    nodes = tuple(situation.surface.nodes)
    if last := max((node.seq for node in nodes if node.source == SOURCE), default=None):
        message = messages([last])[last]
        recalled = any(node.seq > last and "recall" in (node.tool or "") for node in nodes)
        if not memory.may_refresh(memories, message.time, recalled, settings):
            return None
        shown = message.body.text
    entries = memories.entries.values()
    chosen = memory.select(
        entries, _scores(memories, prompt), projects_at(cwd), settings, situation.now
    )
    text = memory.render(chosen)
    return text if chosen and text != shown else None


def _scores(memories: Memories, prompt: str) -> dict[str, float]:
    """In an index of their own, so that a step never waits for the shared one."""
    with closing(sqlite3.connect(":memory:")) as connection:
        index = Index(connection)
        index_memories(index, memories.entries)
        found = index.search(query_terms(prompt[:4000]), [MEMORIES], len(memories.entries))
    return {document.name or "": score for document, score in found}
