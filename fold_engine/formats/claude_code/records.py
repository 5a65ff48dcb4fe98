"""What one of Claude Code's records says."""

from collections.abc import Iterator
from typing import Any

from fold_engine.formats.jsonl.rows import count, fields, objects, text
from fold_engine.formats.jsonl.translator import IMAGE, MessageContent
from fold_projections.core.bodies import Part
from fold_projections.core.events import Usage
from fold_projections.core.jsontext import Json, dumps

INTERRUPTED = "[Request interrupted"
CLEARED = "[cleared by a microcompaction]"

# What the program writes in the user's name.
_NOT_TYPED = (
    "<local-command-",
    "<bash-stdout",
    "<bash-stderr",
    "<task-notification",
    "<system-reminder",
    INTERRUPTED,
)
_CHANGES = ("compact_boundary", "microcompact_boundary", "local_command")
# An attachment is data that is worded as it is sent. These fields are known to hold such words.
_WORDS = (
    "content",
    "text",
    "prompt",
    "snippet",
    "banner",
    "file",
    "skills",
    "addedLines",
    "addedBlocks",
)


def parts_in(record: Json) -> int:
    message = record.get("message")
    if type(message) is dict:
        content = message.get("content")
        iterations = (
            usage.get("iterations") if type(usage := message.get("usage")) is dict else None
        )
        return (
            1
            + (len(content) if type(content) is list else 1)
            + (len(advisors(record)) if iterations else 0)
        )
    return len(cleared_calls(record)) if "microcompactMetadata" in record else 1


def blocks_of(record: Json) -> list[Json]:
    content = fields(record.get("message")).get("content")
    return [{"type": "text", "text": content}] if type(content) is str else objects(content)


def part_of(block: Json) -> Part:
    match kind := block.get("type"):
        case "text":
            return Part("text", text(block.get("text")))
        case "tool_use" | "server_tool_use":
            return Part("call", dumps(block.get("input", {})).decode(), text(block.get("name")))
        case "thinking":
            return Part("reasoning", text(block.get("thinking")))
        case "image":
            return IMAGE
    return Part("other", name=str(kind))


def result_of(block: Json) -> MessageContent:
    content = block.get("content")
    parts = (
        (Part("text", content),) if type(content) is str else tuple(map(part_of, objects(content)))
    )
    logged = {"role": "user", "content": [block]}
    return MessageContent(
        "tool",
        parts or (Part("text"),),
        logged,
        text(block.get("tool_use_id")),
        block.get("is_error") is True,
    )


def user_text(words: str) -> MessageContent:
    return MessageContent("user", (Part("text", words),), {"role": "user", "content": words})


def is_typed(record: Json, blocks: list[Json]) -> bool:
    """Whether a person wrote this `user` record, or for a subagent, its parent."""
    if record.get("isMeta") or record.get("isCompactSummary") or not blocks:
        return False
    first = blocks[0]
    return first.get("type") != "tool_result" and not text(blocks[-1].get("text")).startswith(
        _NOT_TYPED
    )


def is_notice(record: Json) -> bool:
    """For the user's eyes alone: it changes no context."""
    return record.get("type") == "system" and record.get("subtype") not in _CHANGES


def usage_of(counts: Any) -> Usage | None:
    if type(counts) is not dict:
        return None
    written = count(counts.get("cache_creation_input_tokens"))
    for_an_hour = count(fields(counts.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    return Usage(
        count(counts.get("input_tokens")),
        count(counts.get("cache_read_input_tokens")),
        written,
        count(counts.get("output_tokens")),
        min(written, for_an_hour),
    )


def advisors(record: Json) -> list[Json]:
    """Calls to a second model, which the response's own counts leave out."""
    iterations = fields(fields(record.get("message")).get("usage")).get("iterations")
    return [item for item in objects(iterations) if item.get("type") == "advisor_message"]


def cleared_calls(record: Json) -> list[str]:
    names = fields(record.get("microcompactMetadata")).get("compactedToolIds")
    return [text(name) for name in names] if type(names) is list else []


def attached_words(attachment: Json) -> str:
    return "\n".join(filter(None, _words(attachment, 4)))


def is_snapshot(record: Json) -> bool:
    return fields(record.get("attachment")).get("type") == "prompt_snapshot"


def preamble_of(record: Json) -> tuple[str, list[Json]]:
    """The system prompt and the tools, which recent versions log as an attachment."""
    snapshot = fields(record.get("attachment"))
    return "\n".join(_words(snapshot.get("systemPrompt"), 2)), objects(snapshot.get("tools"))


def _words(value: Any, depth: int) -> Iterator[str]:
    if type(value) is str:
        yield value
    elif depth and type(value) in (list, dict):
        for inner in value if type(value) is list else map(value.get, _WORDS):
            yield from _words(inner, depth - 1)
