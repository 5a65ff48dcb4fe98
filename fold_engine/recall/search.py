"""Finding originals and memories: by name, by words, or line by line. Text comes from the log."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path

from attrs import evolve, frozen

from fold_engine.clock import now_ms
from fold_engine.formats import open_log
from fold_engine.policies.memory import Projects, weight
from fold_engine.recall import journal
from fold_engine.recall.index import MEMORIES, Document, Index, with_index
from fold_engine.recall.indexing import Indexed, index_logs, index_memories
from fold_engine.recall.words import query_terms, snippet
from fold_engine.settings.definition import Memory
from fold_engine.text import encodable
from fold_projections.memory import Entry

_SEQ = re.compile(r"#?([0-9]{1,15})")
_MEMORY_CANDIDATES = 200
_GREP_BATCH = 200


@frozen
class Scope:
    logs: Sequence[Path]
    projects: Projects
    memory: Memory


@frozen
class Hit:
    """`id` names a compaction or a memory, and `range` is what a compaction hid."""

    session: str | None
    seq: int | None
    kind: str
    tool: str | None
    time: int
    snippet: str
    id: str | None = None
    range: tuple[int, int] | None = None
    line: int | None = None

    @property
    def place(self) -> str:
        if self.kind == "memory":
            return str(self.id)
        return f"#{self.seq}, line {self.line}" if self.line else f"#{self.seq}"


def search(query: str, scope: Scope, *, limit: int = 10, everything: bool = False) -> list[Hit]:
    query, now = encodable(query.strip()), now_ms()
    terms, entries = query_terms(query), journal.read().entries
    weights = {name: weight(e, scope.projects, scope.memory, now) for name, e in entries.items()}

    def rank(index: Index) -> tuple[dict[int, Indexed], list[Document]]:
        logs = index_logs(index, scope.logs)
        index_memories(index, entries)
        exact = index.find([*logs, MEMORIES], "name = ?", query)
        if seq := _SEQ.fullmatch(query):
            exact += index.find(logs, "seq = ?", int(seq[1]))
        # Twice the limit, because a fork repeats its parent's messages.
        scored = index.search(terms, logs, 2 * limit, everything=everything)
        for found, score in index.search(terms, [MEMORIES], _MEMORY_CANDIDATES) if entries else ():
            scored.append((found, score * weights[found.name or ""]))
        return logs, exact + [found for found, _ in sorted(scored, key=lambda pair: -pair[1])]

    logs, documents = with_index(rank)
    allowed = (d for d in documents if d.source != MEMORIES or weights[d.name or ""])
    hits = []
    for document in islice(_each_once(allowed), limit):
        if document.source == MEMORIES:
            hits.append(_memory_hit(entries[document.name or ""]))
        else:
            texts = _texts(logs[document.source], [document])
            hits += [_hit(session, document, snippet(text, terms)) for session, _, text in texts]
    return hits


def grep(needle: str, logs: Sequence[Path]) -> Iterator[Hit]:
    """Lines of hidden originals, newest first. `needle` is plain text, so it cannot hang."""

    def hidden(index: Index) -> tuple[dict[int, Indexed], list[Document]]:
        sources = index_logs(index, logs)
        return sources, index.find(sources, "hidden")

    (sources, documents), lowered = with_index(hidden), needle.lower()
    for source, group in groupby(_each_once(documents), lambda document: document.source):
        while batch := list(islice(group, _GREP_BATCH)):
            for session, document, text in _texts(sources[source], batch):
                for number, line in enumerate(text.split("\n"), 1):
                    if lowered in line.lower():
                        yield evolve(_hit(session, document, snippet(line, [lowered])), line=number)


def _each_once(documents: Iterable[Document]) -> Iterable[Document]:
    first: dict[object, Document] = {}
    for document in documents:
        first.setdefault((document.seq, document.time, document.name), document)
    return first.values()


def _texts(source: Indexed, documents: list[Document]) -> list[tuple[str, Document, str]]:
    with open_log(source.path, salvage=source.salvaged) as log:
        seqs = [d.seq for d in documents if d.seq is not None]
        found = log.messages(seqs, {d.start: d.offset for d in documents})
    return [(log.header.id, d, found[d.seq].body.readable) for d in documents if d.seq in found]


def _hit(session: str, d: Document, text: str) -> Hit:
    span = None if d.first is None or d.last is None else (d.first, d.last)
    return Hit(session, d.seq, d.kind, d.tool, d.time, text, d.name, span)


def _memory_hit(entry: Entry) -> Hit:
    return Hit(
        entry.session,
        next(iter(entry.seqs), None),
        "memory",
        None,
        entry.time,
        entry.text,
        entry.id,
    )
