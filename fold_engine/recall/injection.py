"""The memories for a live session's next request, as a message after the cached prefix."""

from fold_engine.formats.contract import Messages
from fold_engine.policies import memory
from fold_engine.policies.situation import Situation
from fold_engine.recall import journal
from fold_engine.recall.extraction import projects_at
from fold_engine.recall.memories import scores
from fold_engine.recall.words import query_terms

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
        entries,
        scores(memories.entries, query_terms(prompt[:4000])),
        projects_at(cwd),
        settings,
        situation.now,
    )
    text = memory.render(chosen)
    return text if chosen and text != shown else None
