"""The messages inside records, whichever format version spelled them."""

from typing import Any

import orjson

from projections.core.jsontext import Json
from projections.core.marks import SPILL_FILE, read_copy

PREVIEW_CHARS = 100

_COMMAND_KEYS = ("command", "file_path", "path", "pattern", "query", "url", "description")


def message_of(record: Json) -> Json:
    """The message of a surface event."""
    data: Json = record["data"]
    return data if record["type"] == "user/message" else data.get("message", data)


def blocks_of(message: Json) -> list[Json]:
    """A message's content, without the wrapper that tool results had up to v3."""
    blocks: list[Json] = message["content"]
    if len(blocks) == 1 and blocks[0]["type"] == "tool-result":
        blocks = blocks[0]["content"]
    return blocks


def with_content(message: Json, blocks: list[Json]) -> Json:
    """The reverse of `blocks_of`."""
    is_wrapped = blocks_of(message) is not message["content"]
    return message | {
        "content": [message["content"][0] | {"content": blocks}] if is_wrapped else blocks
    }


def original_seq(record: Json) -> int:
    """A record's seq, or that of the message which a rewind copied it from."""
    copy = read_copy(str(message_of(record).get("id")))
    return copy.seq if copy else int(record["seq"])


def text_of(blocks: list[Json]) -> str:
    return "\n".join([block["text"] for block in blocks if block["type"] == "text"])


def record_text(record: Json) -> str:
    """The plain text of a surface event: no reasoning, calls or attachments."""
    return text_of(blocks_of(message_of(record)))


def readable_text(message: Json) -> str:
    """All that a message holds, as a person would read it."""
    return "\n".join(map(_readable, blocks_of(message)))


def readable_record(record: Json) -> str:
    return readable_text(message_of(record))


def command_of(arguments: str) -> str:
    """The argument that best says what a tool call does."""
    try:
        fields: Any = orjson.loads(arguments)
        for key in _COMMAND_KEYS:
            if key in fields:
                command = str(fields[key])
                return command if len(command) <= PREVIEW_CHARS else _abridged(command)
    except (ValueError, TypeError):
        pass  # Models write invalid JSON too.
    return arguments[:PREVIEW_CHARS]


def _abridged(command: str) -> str:
    """Keeps the name of a spill file, by which fold on arrival knows to leave the result alone."""
    found = SPILL_FILE.search(command)
    return f"{command[: PREVIEW_CHARS // 2]}…{found[0]}" if found else command[:PREVIEW_CHARS]


def _readable(block: Json) -> str:
    match block:
        case {"type": "text", "text": text}:
            return str(text)
        case {"type": "reasoning", "text": text}:
            return f"[reasoning] {text}"
        case {"type": "tool-call", "name": name, "arguments": arguments}:
            return f"[call {name}] {arguments}"
        case {"type": kind, "attachment": {"name": name}} | {"type": kind, "toolName": name}:
            return f"[{kind} {name}]"
    return f"[{block['type']}]"
